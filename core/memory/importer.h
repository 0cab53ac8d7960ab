/* Guests: peers that have attached to a region of ours, and so can touch it without asking. */
#ifndef PPI_IMPORTER_H
#define PPI_IMPORTER_H

#include "core/memory/region.h"
#include "core/memory/wire.h"

void ppi_guest_take_attach(struct ppi_route *route, const struct ppi_region_step *attach);
/* False if it makes no sense. */
bool ppi_guest_take_get(struct ppi_route *route, const struct ppi_region_step *get);
void ppi_guest_take_detached(struct ppi_peer *peer, const struct ppi_region_step *detached);

/* Tells every guest that the region is being revoked. */
void ppi_guests_dismiss(struct ppi_view *view);
/* After that: whether none can touch the memory any more. It closes the links of those that have
 * been silent for too long, so it is not for the middle of a poll. Runs no callback. */
bool ppi_guests_have_left(struct ppi_view *view, uint64_t now);

/* The peer's links are closed. */
void ppi_guests_free(struct ppi_peer *peer);

#endif
