/* Chooses a parcel's protocol, and gives the parcel its place in the order. Never blocks. */
#pragma once

#include "core/parcels/send/payload.h"
#include "core/state/threads/completion.h"

/* Whether a call or a reply goes inline in a record, where its id takes room too. */
static inline bool ppi_is_small_call(const struct ppi_peer *peer, size_t size)
{
    return size <= PPI_MAX_SMALL - sizeof(pp_call_id) && size < peer->rendezvous_threshold;
}

static inline bool ppi_goes_in_record(const struct ppi_peer *peer,
                                      const struct ppi_outgoing *parcel)
{
    const size_t most = PPI_MAX_SMALL - (parcel->call ? sizeof parcel->call : 0);
    return parcel->chunk_count == 0 && parcel->body_size <= most &&
           (parcel->body_size < peer->rendezvous_threshold || parcel->is_eager);
}

/* Whether a packed payload of this size goes by rendezvous, and not eagerly. */
bool ppi_is_fetched(const struct ppi_peer *peer, uint64_t packed_size);

/* Fails if a callback may not queue this many more bytes. Never fails outside a callback. */
pp_status ppi_check_backlog(const struct ppi_peer *peer, uint64_t more);

/* Submits a plain parcel that goes in a record. `number` is the peer's for the action. */
pp_status ppi_submit_small(struct ppi_peer *peer, pp_action action, uint32_t number,
                           const void *body, size_t size);

/* Submits any parcel. After a failure nothing was sent, and `done` never runs. */
pp_status ppi_submit(struct ppi_peer *peer, const struct ppi_outgoing *parcel, pp_done done);

/* Traces a parcel whose sending began at the time `began`. ppi_submit does this itself. */
void ppi_trace_sent(struct ppi_peer *peer, const struct ppi_outgoing *parcel, bool is_announced,
                    uint64_t began);
