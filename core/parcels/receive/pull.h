/* A pull fetches consecutive short chunks of a rendezvous in frames. The sender gathers them, and
 * this rank scatters them, so no chunk costs a transfer or a registration of its own. */
#pragma once

#include "core/parcels/receive/arrival.h"

static inline void ppi_pulls_init(struct ppi_pulls *pulls)
{
    ppi_list_init(&pulls->all);
}

/* The peer must have no arrivals. */
void ppi_pulls_free(struct ppi_peer *peer);

/* Whether the arrival's next part is a chunk that a pull should fetch. */
bool ppi_pull_suits(const struct ppi_arrival *arrival);
/* Asks for that chunk and its neighbours, and moves `next_part` past them. Returns false if enough
 * is under way, and the peer is then scheduled when a pull ends. */
bool ppi_pull_begin(struct ppi_arrival *arrival);
/* The bytes of the arrival's pulls are dropped from now on. */
void ppi_pulls_abandon(struct ppi_arrival *arrival);

/* Handles the PULLED message at the start of `bytes`. Returns its size, or 0 if it is invalid. */
size_t ppi_pull_take_bytes(struct ppi_peer *peer, const uint8_t *bytes, size_t left);
