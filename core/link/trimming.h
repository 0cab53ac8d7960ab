/* Frees the memory that a burst leaves behind. A peer acknowledges frames only now and then, so the
 * last frames of a burst would otherwise stay for as long as the peer is idle. */
#pragma once

#include "core/state/peer.h"

void ppi_trimming_init(struct ppi_trimming *trimming);
void ppi_trimming_add(struct ppi_peer *peer);
/* The peer has acknowledged every frame. */
void ppi_trimming_note_all_acknowledged(struct ppi_peer *peer);

static inline void ppi_trimming_init_peer(struct ppi_peer *peer)
{
    ppi_list_init(&peer->trimming.node);
}

/* The peer has more than one short frame to acknowledge. */
static inline void ppi_trimming_note_send(struct ppi_peer *peer)
{
    peer->trimming.has_sent = true;
    if (!ppi_is_listed(&peer->trimming.node))
        ppi_trimming_add(peer);
}

static inline void ppi_trimming_forget(struct ppi_peer *peer)
{
    ppi_list_remove(&peer->trimming.node);
}
