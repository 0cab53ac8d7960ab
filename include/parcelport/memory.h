/* One-sided memory: regions that other ranks read and write. Regions and pp_alloc memory belong to
 * all lanes of a port. */
#ifndef PARCELPORT_MEMORY_H
#define PARCELPORT_MEMORY_H

#include "parcel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Zeroed memory, in whole pages, near the NIC. It is registered once for all transfers, and ranks
 * on the same host map it, so that their puts and gets are plain copies. A child of fork shares it.
 * It may be allocated before pp_start. Both functions are safe from any thread. */
PP_API pp_status pp_alloc(pp_port *port, size_t size, void **data);
/* Accepts NULL. Memory that is still exposed goes once its last region is revoked. */
PP_API void pp_free(pp_port *port, void *data);

/* Names a region to any rank of the job. Plain bytes: send it in a parcel, and pass it on. */
typedef struct pp_remote {
    uint64_t opaque[32];
} pp_remote;

/* What other ranks may do with a region. Unknown bits are refused. */
enum { PP_READ = 1, PP_WRITE = 2 };

/* A callback. It runs on the lane with the sender's lane number. */
typedef void (*pp_signal_handler)(pp_port *port, int source, uint64_t value, void *user);

/* Makes a region of any memory, which must stay mapped until the region is revoked. Regions may
 * overlap, and may be empty. `on_signal` may be NULL. */
PP_API pp_status pp_expose(pp_port *port, void *data, size_t size, unsigned rights,
                           pp_signal_handler on_signal, void *user, pp_remote *remote);

/* `done` means that no peer can touch the memory any more, and that `on_signal` will not run again.
 * A busy peer cannot hold that up for long: only one on this host, stopped in the middle of a copy,
 * can. PP_ERR_ACCESS if the region is not this rank's, or was revoked already. */
PP_API pp_status pp_revoke(pp_port *port, const pp_remote *remote, pp_done done);
/* Revokes, and waits. It blocks, and runs handlers. */
PP_API pp_status pp_withdraw(pp_port *port, const pp_remote *remote);

/* The functions below are accesses. `done` means that the bytes are in place at their destination;
 * until then an access is in no order with others or with parcels, and `data` is borrowed. A put of
 * up to 64 bytes copies them at once. With no `done`, pp_quiesce tells when an access is over. A
 * small one may wait in a burst, as a parcel does.
 *
 * An access that is out of bounds or against the rights, or whose pp_remote is damaged, returns
 * PP_ERR_ACCESS. One whose region was revoked, or is of another job, may learn that only later:
 * then `done` gets PP_ERR_ACCESS, or with no `done` this rank's next pp_quiesce or pp_close does.
 * Either way no memory is touched. Only an access that a revocation overtakes may have been carried
 * out in part. */
PP_API pp_status pp_put(pp_port *port, const pp_remote *to, uint64_t offset, const void *data,
                        size_t size, pp_done done);
PP_API pp_status pp_get(pp_port *port, const pp_remote *from, uint64_t offset, void *data,
                        size_t size, pp_done done);

/* The region's `on_signal` gets all 64 bits, once, after all the bytes are in place, and before
 * `done` runs. A value that fits pp_signal_bits travels with the write itself; a wider one may
 * follow it. A signal never waits in a burst. PP_ERR_ACCESS if the region has no `on_signal`. */
PP_API pp_status pp_put_signal(pp_port *port, const pp_remote *to, uint64_t offset,
                               const void *data, size_t size, uint64_t value, pp_done done);
/* At least 16, and 40 or more on tcp. -1 before pp_start, and for a rank outside the job. */
PP_API int pp_signal_bits(const pp_port *port, int rank);

typedef enum pp_atomic_op { PP_ATOMIC_ADD, PP_ATOMIC_SWAP, PP_ATOMIC_COMPARE_SWAP } pp_atomic_op;

/* On the 64-bit word at `offset`, whose address must be a multiple of 8. It is atomic with all
 * others on that word, from any rank, and with the owner's own C11 atomics. `expected` is for
 * PP_ATOMIC_COMPARE_SWAP alone. `*previous` is set by the time `done` runs; it may be NULL. It
 * needs PP_WRITE, and PP_READ too if it compares or has a `previous`. */
PP_API pp_status pp_atomic(pp_port *port, const pp_remote *at, uint64_t offset, pp_atomic_op op,
                           uint64_t operand, uint64_t expected, uint64_t *previous, pp_done done);

#ifdef __cplusplus
}
#endif
#endif
