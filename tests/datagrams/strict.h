/* A stand-in for libfabric.so.1, with two providers that are as demanding as hardware's.
 *
 * Both run on the real library's `tcp;ofi_rxm`. They need FI_CONTEXT2 and write on it, take one
 * iov and no CQ data, let sends overtake writes, and give completions in reverse. Whatever breaks
 * the man pages' rules ends the process.
 *
 *   strict-efa   FI_MR_LOCAL, VIRT_ADDR and PROV_KEY. Messages of 9,000 bytes. No wait descriptor.
 *   strict-cxi   FI_MR_ENDPOINT, offsets, and the caller's keys of 32 bits. Messages of 1 MiB.
 *
 * Both need the soft limit on locked memory raised before an endpoint opens. strict-cxi needs the
 * options of fi_cxi(7) for keys that end with their registration.
 *
 * Both also answer to the names `efa` and `cxi`, with the NICs of nics.c. */
#pragma once

#include <stdatomic.h>

/* Each counts down. A test finds them with dlsym, as "strict_faults". */
struct strict_faults {
    atomic_long sends_to_lose; /* In silence. */
    atomic_long writes_to_fail;
    atomic_long registrations_to_refuse;
    /* These two do not count down. Memory in this range cannot be registered. */
    atomic_uintptr_t unpinnable_start, unpinnable_end;
    /* Errors of strict-efa's own operations. As in efa, each aborts the process unless the endpoint
     * has an event queue. */
    atomic_long handshakes_to_fail;
};
