/* Signals that arrive as the tag of a write. A signal id is the short number in the tag that stands
 * for the source, the region and the link. */
#pragma once

#include "core/memory/region.h"

/* Allocates an id for the route's current link. Returns 0 if no free id fits the rail's tags. */
uint32_t ppi_signal_id_allocate(struct ppi_view *view, struct ppi_route *route);
/* Frees an id that the peer will not use again, or whose link is closed. Accepts 0. */
void ppi_signal_id_free(pp_port *lane, uint32_t number);

/* Handles a write with a signal that has landed, and runs the region's callback. */
void ppi_signal_take(pp_port *lane, const struct ppi_rail *rail, uint64_t tag, uint32_t source);

/* Acknowledges the signals that have arrived on the route's current link. */
void ppi_signals_acknowledge(struct ppi_route *route);
/* The route's link has just closed, so its count is final. The peer retransmits the other signals
 * on another link. */
void ppi_signal_count_close(struct ppi_route *route);
