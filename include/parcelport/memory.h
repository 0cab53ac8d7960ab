/* One-sided memory: regions that other ranks read and write. Regions and pp_alloc memory belong to
 * all lanes of a port. */
#ifndef PARCELPORT_MEMORY_H
#define PARCELPORT_MEMORY_H

#include "parcel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Allocates zeroed memory, in whole pages, near the NIC. The memory is registered once for all
 * transfers. Ranks on the same host map it, so their puts and gets are plain copies. A child of
 * fork shares it. pp_alloc may be called before pp_start. pp_alloc and pp_free are safe from any
 * thread. */
PP_API pp_status pp_alloc(pp_port *port, size_t size, void **data);
/* Accepts NULL. Memory that is still exposed is freed when its last region is revoked. */
PP_API void pp_free(pp_port *port, void *data);

/* Promises that this memory stays mapped until pp_unpin or pp_close, so that it is registered with
 * each NIC once and not for each transfer. A chunk, put or get gains from that if it lies within
 * one pinned range. Ranges may overlap. pp_pin may be called before pp_start, and is harmless where
 * no provider registers memory. */
PP_API pp_status pp_pin(pp_port *port, void *data, size_t size);
/* Takes the same range as pp_pin. Returns PP_ERR_STATE while a transfer uses any of the range. */
PP_API pp_status pp_unpin(pp_port *port, void *data, size_t size);

/* Identifies a region to any rank of its owner's job, and to its owner's connected peers. It is
 * plain bytes, so a parcel can carry it, and its receiver can pass it on. */
typedef struct pp_remote {
    uint64_t opaque[32];
} pp_remote;

/* What other ranks may do with a region. Unknown bits are refused. */
enum { PP_READ = 1, PP_WRITE = 2 };

/* A callback for pp_put_signal. It runs on the lane with the same number as the sending lane. */
typedef void (*pp_signal_handler)(pp_port *port, int source, uint64_t value, void *user);

/* Exposes any memory as a region. The memory must stay mapped until the region is revoked. Regions
 * may overlap, and may be empty. `on_signal` may be NULL. */
PP_API pp_status pp_expose(pp_port *port, void *data, size_t size, unsigned rights,
                           pp_signal_handler on_signal, void *user, pp_remote *remote);

/* Tells a region's owner, by this rank's number for the owner, and the region's size and rights.
 * Any of the three may be NULL. Returns PP_ERR_ACCESS if the pp_remote is damaged, or if its owner
 * is neither a rank of this job nor connected. It cannot tell whether the region was revoked. */
PP_API pp_status pp_describe(const pp_port *port, const pp_remote *remote, int *owner,
                             uint64_t *size, unsigned *rights);

/* Ends a region. When `done` runs, no peer can touch the memory any more, and `on_signal` will not
 * run again. A busy peer cannot delay `done` for long. Only a peer on this host that is stopped in
 * the middle of a copy can. Returns PP_ERR_ACCESS if the region is not this rank's, or was revoked
 * already. */
PP_API pp_status pp_revoke(pp_port *port, const pp_remote *remote, pp_done done);
/* Revokes a region, and blocks until the revocation is complete. Runs handlers meanwhile. */
PP_API pp_status pp_withdraw(pp_port *port, const pp_remote *remote);

/* The functions below are accesses. When `done` runs, the bytes are in place at their destination.
 * Until then, `data` is borrowed, and the access is not ordered with other accesses or with
 * parcels. A put of up to 64 bytes copies its data at once. An access with no `done` is complete
 * when pp_quiesce returns. A small access may wait in a burst, as a parcel does.
 *
 * An access returns PP_ERR_ACCESS if it is out of bounds, if it violates the region's rights, if
 * its pp_remote is damaged, or if the owner is neither a rank of this job nor connected. If the
 * region was revoked, the access may fail only later. `done` then gets PP_ERR_ACCESS. With no
 * `done`, this rank's next pp_quiesce or pp_close returns that status. A failed access touches no
 * memory, except that an access which a revocation overtakes may have been carried out in part. */
PP_API pp_status pp_put(pp_port *port, const pp_remote *to, uint64_t offset, const void *data,
                        size_t size, pp_done done);
PP_API pp_status pp_get(pp_port *port, const pp_remote *from, uint64_t offset, void *data,
                        size_t size, pp_done done);

/* A put that notifies the region's owner. The region's `on_signal` gets all 64 bits of `value`,
 * once, after all the bytes are in place and before `done` runs. A value that fits pp_signal_bits
 * travels with the write itself. A wider value may follow the write. A signal never waits in a
 * burst. Returns PP_ERR_ACCESS if the region has no `on_signal`. */
PP_API pp_status pp_put_signal(pp_port *port, const pp_remote *to, uint64_t offset,
                               const void *data, size_t size, uint64_t value, pp_done done);
/* Returns how many bits of a signal to `rank` can travel with the write: at least 16, and 40 or
 * more on tcp. Returns -1 before pp_start, and for a number that is neither a rank nor a connected
 * peer's. */
PP_API int pp_signal_bits(const pp_port *port, int rank);

/* One piece of a scattered access. */
typedef struct pp_span {
    uint64_t offset; /* In the region. */
    void *data;
    size_t size;
} pp_span;

/* One access with one `done`, for up to 16,777,216 scattered spans. The array is copied, and the
 * spans' bytes are borrowed until `done`. All spans are checked before a byte moves. The spans move
 * in no particular order. */
PP_API pp_status pp_get_many(pp_port *port, const pp_remote *from, const pp_span *spans,
                             size_t count, pp_done done);
/* If `signal` is not NULL, the region's `on_signal` gets that value once, after all the bytes. */
PP_API pp_status pp_put_many(pp_port *port, const pp_remote *to, const pp_span *spans, size_t count,
                             const uint64_t *signal, pp_done done);

typedef enum pp_atomic_op { PP_ATOMIC_ADD, PP_ATOMIC_SWAP, PP_ATOMIC_COMPARE_SWAP } pp_atomic_op;

/* Operates on the 64-bit word at `offset`, whose address must be a multiple of 8. The operation is
 * atomic with every other pp_atomic on that word from any rank, and with the owner's own C11
 * atomics. Only PP_ATOMIC_COMPARE_SWAP uses `expected`. `*previous` is set by the time `done` runs,
 * and `previous` may be NULL. The region needs PP_WRITE. It also needs PP_READ if the operation
 * compares or `previous` is given. */
PP_API pp_status pp_atomic(pp_port *port, const pp_remote *at, uint64_t offset, pp_atomic_op op,
                           uint64_t operand, uint64_t expected, uint64_t *previous, pp_done done);

#ifdef __cplusplus
}
#endif
#endif
