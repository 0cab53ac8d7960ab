/* Chooses a parcel's path, and gives it its place in the order. Never blocks. */
#ifndef PPI_SUBMIT_H
#define PPI_SUBMIT_H

#include "core/parcels/send/payload.h"
#include "core/state/threads/completion.h"

static inline bool ppi_is_small(const struct ppi_peer *peer, size_t size)
{
    return size <= PPI_MAX_SMALL && size < peer->rendezvous_threshold;
}

/* The same for a call or a reply, whose id takes room in the frame too. */
static inline bool ppi_is_small_call(const struct ppi_peer *peer, size_t size)
{
    return size <= PPI_MAX_SMALL - sizeof(pp_call_id) && size < peer->rendezvous_threshold;
}

static inline bool ppi_goes_in_record(const struct ppi_peer *peer,
                                      const struct ppi_outgoing *parcel)
{
    return parcel->chunk_count == 0 && (parcel->call ? ppi_is_small_call(peer, parcel->body_size)
                                                     : ppi_is_small(peer, parcel->body_size));
}

/* Whether the head of a parcel that is not small goes by rendezvous, rather than being pushed. */
bool ppi_is_fetched(const struct ppi_peer *peer, uint64_t packed_size);

/* Whether a callback may queue this many more bytes. Outside one, it always may. */
pp_status ppi_check_backlog(const struct ppi_peer *peer, uint64_t more);

pp_status ppi_submit_small(struct ppi_peer *peer, pp_action action, uint32_t number,
                           const void *body, size_t size);

/* Any parcel. After a failure nothing was sent, and `done` never runs. */
pp_status ppi_submit(struct ppi_peer *peer, const struct ppi_outgoing *parcel, pp_done done);

/* Traces a parcel whose sending began at the time `began`. ppi_submit does this itself. */
void ppi_trace_sent(struct ppi_peer *peer, const struct ppi_outgoing *parcel, bool is_announced,
                    uint64_t began);

#endif
