/* Mail: the library's own parcels, called letters, which collectives send and wait for by tag. */
#ifndef PPI_MESSAGE_H
#define PPI_MESSAGE_H

#include "core/state/peer.h"
#include "core/state/threads/wait.h"

/* One collective's mail, on one lane. */
struct ppi_collective {
    pp_port *lane;
    struct ppi_envelope envelope; /* For the letters that it sends. */
};

/* One that has come. */
struct ppi_collective_message {
    struct ppi_list node;
    int source;
    size_t size; /* Of the content. */
    struct ppi_envelope envelope;
    uint8_t content[];
};

/* Every rank begins the same collectives in the same order, so their tags agree. */
struct ppi_collective ppi_collective_begin(pp_port *lane, const char *caller);

/* Of a wait for this peer, in the lane's latest collective. */
static inline struct ppi_wait_reason ppi_collective_wait_reason(const pp_port *lane,
                                                                const struct ppi_peer *peer)
{
    return (struct ppi_wait_reason){lane->collectives.caller, peer};
}

/* Both block, and leave nothing behind that the other rank needs: this one may go and compute. In
 * one mailing, a rank sends at most one such letter to another. */
pp_status ppi_collective_send(const struct ppi_collective *collective, int rank, const void *data,
                              size_t size);
pp_status ppi_collective_receive(const struct ppi_collective *collective, int rank,
                                 struct ppi_collective_message **message);

/* Aligned to 8 bytes, and valid until ppi_collective_release, which accepts NULL. */
pp_chunk ppi_collective_content(const struct ppi_collective_message *message);
void ppi_collective_release(const struct ppi_collective *collective,
                            struct ppi_collective_message *message);

/* These two do not block. The first copies the data. The second borrows it, for as long as the
 * letter counts as under way. */
pp_status ppi_collective_post(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                              const void *data, size_t size);
pp_status ppi_collective_post_segment(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                                      pp_chunk segment);

/* The handler and the placer of the action PPI_COLLECTIVE. */
void ppi_collective_on_arrival(pp_port *lane, const pp_parcel *parcel, void *user);
pp_status ppi_collective_place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user);

void ppi_collectives_init(struct ppi_collectives *collectives);
/* Frees the letters that nobody asked for. */
void ppi_collectives_free(pp_port *lane);

#endif
