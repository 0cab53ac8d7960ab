/* Loads libfabric with dlopen when a job first needs it.
 *
 * Debian's build sleeps for 200 ms as it loads and installs handlers for six signals, and its first
 * fi_getinfo takes over 100 ms more. Neither pprun nor a job on one host should pay for that. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "base/settings/settings.h"

#define PPI_LIBFABRIC "libfabric.so.1"

/* libfabric's exported functions. The rest of its API is inline, and calls through its objects. */
struct ppi_libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
};

/* libfabric reads its parameters once in a process, so only the `settings` and the job's `size` of
 * the first call have an effect. */
pp_status ppi_libfabric_load(struct ppi_libfabric *library, const struct ppi_settings *settings,
                             int size);
