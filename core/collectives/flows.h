/* Flows: the ranges of a large collective's data that move between two members, in segments. */
#pragma once

#include "core/collectives/records.h"
#include "core/parcels/receive/arrival.h"

/* ---- Planning. A flow of no bytes is left out. ---- */

/* Receives have ids below `receive_count`. Returns false if memory has run out. */
bool ppi_flows_open(struct ppi_collective *operation, size_t receive_count, size_t other_count);
/* No rendezvous may be under way. Accepts an operation with no flows. */
void ppi_flows_close(struct ppi_collective *operation);

/* `own` is NULL, or what the arriving bytes are reduced with. */
struct ppi_flow *ppi_flow_add_receive(struct ppi_collective *operation, int member, uint32_t id,
                                      const uint8_t *own, uint8_t *destination, uint64_t size);
/* `after` is NULL, or the receive that fills `source`. */
void ppi_flow_add_send(struct ppi_collective *operation, int member, uint32_t id,
                       const uint8_t *source, uint64_t size, const struct ppi_flow *after);
void ppi_flow_add_copy(struct ppi_collective *operation, const uint8_t *source,
                       uint8_t *destination, uint64_t size);

/* ---- Moving ---- */

/* Whether a segment can be given to ppi_flows_take now. Until the members agree, an all-to-all may
 * yet replace its flows with more. */
static inline bool ppi_flows_are_ready_for(const struct ppi_collective *operation,
                                           const struct ppi_collective_message *message)
{
    return operation->flows.all &&
           (operation->doubling.is_done || message->segment.flow < operation->flows.receive_count);
}

/* Visits the other member of each flow, and so may visit one member many times. */
bool ppi_flows_visit_members(const struct ppi_collective *operation, ppi_member_visitor visit);
/* Sends and copies what is ready. On failure, returns the status of ppi_member_reach for the member
 * in `*member`. */
pp_status ppi_flows_send(struct ppi_collective *operation, int *member);
/* Stores or reduces a segment that has come with its bytes. Returns false if memory has run out. */
bool ppi_flows_take(struct ppi_collective *operation, const struct ppi_collective_message *message);

/* A segment that a rendezvous is bringing. */
struct ppi_landing {
    struct ppi_list node;
    struct ppi_flow *flow;
    struct ppi_arrival *arrival;
    uint64_t offset, size;
    uint8_t *bytes; /* In the pool, if the segment is to be reduced. */
};

/* Returns NULL if the segment belongs to no flow, or if memory has run out. */
struct ppi_landing *ppi_landing_begin(struct ppi_collective *operation,
                                      const struct ppi_collective_message *message,
                                      struct ppi_arrival *arrival);
/* Frees the landing. Returns false if memory has run out. */
bool ppi_landing_end(struct ppi_landing *landing, bool has_landed);

/* Returns a member that some unfinished flow needs, or -1. With `has_departed`, only such a member.
 */
int ppi_flows_find_needed(const struct ppi_collective *operation, bool has_departed);
/* For an operation that has failed: stops the transfers that use its memory, and returns whether
 * none is left. With `is_impatient`, it needs no help from the other members, but may close links.
 */
bool ppi_flows_stop(struct ppi_collective *operation, bool is_impatient);

/* The engine calls this after a peer's outbox has made progress. */
void ppi_flows_resume(struct ppi_peer *peer);
static inline void ppi_flows_note_progress(struct ppi_peer *peer)
{
    if (PPI_UNLIKELY(peer->collectives.awaits_room))
        ppi_flows_resume(peer);
}
