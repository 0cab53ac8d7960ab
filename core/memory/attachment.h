/* Attachments: what a peer has told this lane about reaching one of its regions directly. */
#ifndef PPI_ATTACHMENT_H
#define PPI_ATTACHMENT_H

#include "core/memory/wire.h"
#include "core/state/peer.h"

/* Good for one link. */
struct ppi_remote_key {
    uint32_t epoch, asked_epoch;
    uint32_t slot;
    uint64_t address, key;
};

struct ppi_attachment {
    struct ppi_entry entry;
    struct ppi_peer *peer;
    unsigned holders;
    bool needs_requests; /* No direct way works after all. */
    bool is_revoked;
    struct ppi_route *owes_detached; /* The route that the REVOKE named. */
    uint8_t *mapping;                /* Of the whole region, on this host. It ends with its link. */
    uint64_t mapping_size;
    void *mapping_handle;
    uint64_t address;             /* Of a mapped region, at its owner. */
    struct ppi_remote_key keys[]; /* By route. */
};

/* Makes it on first use. It lasts until the region is revoked and its last holder has dropped it.
 */
pp_status ppi_attachment_hold(struct ppi_peer *peer, uint64_t region, struct ppi_attachment **held);
void ppi_attachment_drop(struct ppi_attachment *attachment);

/* For the route's present link, which is up. If it is NULL, the owner has been asked. */
const struct ppi_remote_key *ppi_attachment_key(struct ppi_attachment *attachment,
                                                struct ppi_route *route);

/* False if the step makes no sense. */
bool ppi_attachment_take_answer(struct ppi_route *route, const struct ppi_region_control *answer);
void ppi_attachment_take_revoke(struct ppi_route *route, const struct ppi_region_control *revoke);

/* None has a holder. */
void ppi_attachments_free(struct ppi_peer *peer);

#endif
