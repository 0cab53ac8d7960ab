/* Collective messages: the tagged send and receive on which the collectives are built. */
#pragma once

#include "core/state/peer.h"
#include "core/state/threads/wait.h"

/* One collective operation, on one lane. */
struct ppi_collective {
    pp_port *lane;
    struct ppi_envelope envelope; /* The header of the messages that this rank sends. */
};

/* A message in the unexpected queue. */
struct ppi_collective_message {
    struct ppi_list node;
    int source;
    size_t size; /* The size of `content`. */
    struct ppi_envelope envelope;
    uint8_t content[]; /* Aligned to 8 bytes. */
};

/* Assigns the next tag. Every rank begins the same collectives in the same order, so the tags
 * agree. */
struct ppi_collective ppi_collective_begin(pp_port *lane, const char *caller);

/* Describes a wait for the peer in the lane's latest collective. */
static inline struct ppi_wait_reason ppi_collective_wait_reason(const pp_port *lane,
                                                                struct ppi_peer *peer)
{
    return (struct ppi_wait_reason){lane->collectives.caller, peer};
}

/* Blocking send and receive. On return the other rank needs no further progress from this rank,
 * which may therefore go and compute. In one collective, a rank sends at most one such message to
 * each other rank. */
pp_status ppi_collective_send(const struct ppi_collective *collective, int rank, const void *data,
                              size_t size);
pp_status ppi_collective_receive(const struct ppi_collective *collective, int rank,
                                 struct ppi_collective_message **message);

/* Frees a message that ppi_collective_receive returned. Accepts NULL. */
void ppi_collective_release(pp_port *lane, struct ppi_collective_message *message);

/* Non-blocking send of a copy of the data. */
pp_status ppi_collective_post(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                              const void *data, size_t size);
/* Non-blocking zero-copy send. The segment is in use while the lane's `in_flight` counts it. */
pp_status ppi_collective_post_segment(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                                      pp_chunk segment);

/* The handler of PPI_COLLECTIVE. */
void ppi_collective_on_arrival(pp_port *lane, const pp_parcel *parcel, void *user);

void ppi_collectives_init(struct ppi_collectives *collectives);
/* Frees the messages in the unexpected queue. */
void ppi_collectives_free(pp_port *lane);
