/* The sender's half of a rendezvous: memory that is offered until the peer is done with it. */
#ifndef PPI_OFFER_H
#define PPI_OFFER_H

#include "core/parcels/send/payload.h"
#include "core/state/threads/completion.h"

struct ppi_offer;

static inline void ppi_offers_init(struct ppi_offers *offers)
{
    ppi_list_init(&offers->all);
}

static inline unsigned ppi_offer_count(const struct ppi_peer *peer)
{
    assert((peer->offers.count == 0) == ppi_list_is_empty(&peer->offers.all));
    return peer->offers.count;
}

/* The id of the latest offer to the peer. */
static inline uint32_t ppi_last_offer(const struct ppi_peer *peer)
{
    return peer->offers.last_id;
}

/* Names the offer in the head's announcement. With `head_is_fetched` the head is offered too, as a
 * copy unless it is a borrowed body. It lets go of the lane's lock during a long copy. NULL if
 * memory has run out, or if the peer was lost during the copy. */
struct ppi_offer *ppi_offer_new(struct ppi_peer *peer, struct ppi_packer *packer,
                                bool head_is_fetched);
/* For one that could not be announced. Accepts NULL. */
void ppi_offer_free(struct ppi_offer *offer);
/* For one that was. The completion may be NULL. */
void ppi_offer_open(struct ppi_offer *offer, struct ppi_completion *completion);

/* Whether none is left of those that were opened while `last` was the peer's last, or before. */
bool ppi_offers_are_over(const struct ppi_peer *peer, uint32_t last);

/* Both return false if the control makes no sense. */
bool ppi_offer_take_grant(struct ppi_peer *peer, const struct ppi_control *grant);
bool ppi_offer_take_finish(struct ppi_peer *peer, const struct ppi_control *finish);

/* Fails the offers to a lost peer. */
void ppi_offers_progress(struct ppi_peer *peer);

#endif
