/* Guests: peers that have attached to a region of ours, and so can touch it without asking. */
#ifndef PPI_IMPORTER_H
#define PPI_IMPORTER_H

#include "core/memory/region.h"
#include "core/memory/wire.h"

void ppi_importer_take_attach(struct ppi_route *route, const struct ppi_region_control *attach);
/* False if it makes no sense. */
bool ppi_importer_take_get(struct ppi_route *route, const struct ppi_region_control *get);
void ppi_importer_take_detached(struct ppi_peer *peer, const struct ppi_region_control *detached);

/* Tells every guest that the region is being revoked. */
void ppi_importers_revoke(struct ppi_view *view);
/* After that: whether none can touch the memory any more. It closes the links of those that have
 * been silent for too long, so it is not for the middle of a poll. Runs no callback. */
bool ppi_importers_have_left(struct ppi_view *view, uint64_t now);

/* The peer's links are closed. */
void ppi_importers_free(struct ppi_peer *peer);

#endif
