/* Importers: peers that have attached to a region of this rank's, and so can access it directly.
 * Each lane lists its importers in its view, which is the lane's own state for the region. */
#pragma once

#include "core/memory/region.h"
#include "core/memory/wire.h"

void ppi_importer_take_attach(struct ppi_route *route, const struct ppi_region_control *attach);
/* Handles GET, by which an importer whose rail has no RMA read asks this rank to write the data.
 * Returns false if the message is invalid. */
bool ppi_importer_take_get(struct ppi_route *route, const struct ppi_region_control *get);
void ppi_importer_take_detached(struct ppi_peer *peer, const struct ppi_region_control *detached);

/* Sends REVOKE to every importer of the view. */
void ppi_importers_revoke(struct ppi_view *view);
/* After ppi_importers_revoke, returns whether no importer can touch the memory any more. Closes the
 * links of importers that have been silent for too long, so it must not be called during a poll.
 * Runs no callback. */
bool ppi_importers_have_left(struct ppi_view *view, uint64_t now);

/* Frees the peer's importers, once its links are closed. */
void ppi_importers_free(struct ppi_peer *peer);
