/* An attachment is what a lane knows about reaching one region of a peer directly. */
#pragma once

#include "core/memory/wire.h"
#include "core/state/peer.h"

/* A remote key is valid for one link only. */
struct ppi_remote_key {
    uint32_t epoch;       /* The link that the key is for. */
    uint32_t asked_epoch; /* The link that the latest ATTACH named. */
    uint32_t signal_id;
    uint64_t address, key;
    uint64_t flush_address, flush_key; /* The `flush_target` of the owner's rail. */
};

struct ppi_attachment {
    struct ppi_entry entry;
    struct ppi_peer *peer;
    unsigned references;
    bool needs_requests; /* No direct method works, so accesses go as requests. */
    bool is_revoked;
    struct ppi_route *owes_detached; /* The route that the REVOKE named. */
    uint8_t *mapping; /* The whole region, or NULL. It is unmapped when its link closes. */
    uint64_t mapping_size;
    void *mapping_handle;
    uint64_t address;             /* The owner's address of a mapped region. */
    struct ppi_remote_key keys[]; /* Indexed by route id. */
};

/* Takes a reference to the attachment, which is made on first use. An attachment lasts until the
 * region is revoked and the last reference is dropped. */
pp_status ppi_attachment_hold(struct ppi_peer *peer, uint64_t region, struct ppi_attachment **held);
void ppi_attachment_drop(struct ppi_attachment *attachment);

/* Returns the key for the route's current link, which must be up. If there is no key yet, asks the
 * owner for one and returns NULL. */
const struct ppi_remote_key *ppi_attachment_key(struct ppi_attachment *attachment,
                                                struct ppi_route *route);

/* Handles ATTACHED. Returns false if the message is invalid. */
bool ppi_attachment_take_answer(struct ppi_route *route, const struct ppi_region_control *answer);
void ppi_attachment_take_revoke(struct ppi_route *route, const struct ppi_region_control *revoke);

/* Frees the peer's attachments, which no access may hold any more. */
void ppi_attachments_free(struct ppi_peer *peer);
