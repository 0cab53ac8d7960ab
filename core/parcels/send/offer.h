/* The sender's half of a rendezvous. An offer is memory that stays readable until the peer has
 * fetched it, and the announcement is the request to send. */
#pragma once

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

/* Makes an offer, and puts its id in the packer's announcement. With `offers_packed`, the packed
 * payload is offered too, as a copy unless it is a borrowed body. Releases the lane's lock during a
 * long copy. Returns NULL if memory has run out, or if the peer was lost during the copy. */
struct ppi_offer *ppi_offer_new(struct ppi_peer *peer, struct ppi_packer *packer,
                                bool offers_packed);
/* Frees an offer that could not be announced. Accepts NULL. */
void ppi_offer_free(struct ppi_offer *offer);
/* Begins to track an offer that was announced. The completion may be NULL. */
void ppi_offer_open(struct ppi_offer *offer, struct ppi_completion *completion);

/* Whether all offers up to the id `last` are finished. */
bool ppi_offers_are_over(const struct ppi_peer *peer, uint32_t last);

/* These two handle GRANT and FINISH. Both return false if the message is invalid. */
bool ppi_offer_take_grant(struct ppi_peer *peer, const struct ppi_control *grant);
bool ppi_offer_take_pull(struct ppi_peer *peer, const struct ppi_control *pull);
bool ppi_offer_take_finish(struct ppi_peer *peer, const struct ppi_control *finish);

/* Takes back the memory of the offers whose `done` has this `user`, with no help from the peer. It
 * closes the links if they are writing from that memory. Each `done` gets PP_ERR_REFUSED. */
void ppi_offers_withdraw(struct ppi_peer *peer, const void *user);

/* Fails the offers to a lost peer. */
void ppi_offers_progress(struct ppi_peer *peer);
