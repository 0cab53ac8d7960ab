/* Slots: the short numbers by which a write's tag names its source, its region and its link. */
#ifndef PPI_SIGNALS_H
#define PPI_SIGNALS_H

#include "core/memory/region.h"

/* For the route's present link. 0 if none is left that fits the rail's tags. */
uint32_t ppi_signal_id_take(struct ppi_view *view, struct ppi_route *route);
/* The peer will not use it again, or its link is closed. Accepts 0. */
void ppi_signal_id_give(pp_port *lane, uint32_t number);

/* A write with a signal has landed. Runs the region's callback. */
void ppi_signal_take(pp_port *lane, const struct ppi_rail *rail, uint64_t tag);

/* Tells the peer how many signals the route's present link has brought. */
void ppi_signal_count_report(struct ppi_route *route);
/* The link was closed just now, so its count is final: the peer repeats the rest on another. */
void ppi_signal_count_close(struct ppi_route *route);

#endif
