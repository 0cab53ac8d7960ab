/* The receiver's half of a rendezvous: cuts the transfer into stripes, and sees each stripe
 * land. */
#pragma once

#include "core/parcels/receive/arrival.h"

/* Prepares to fetch a range of parts, whose memory is ready. Part 0 is the packed payload, and part
 * 1 + i is chunk i. */
void ppi_fetch_begin(struct ppi_arrival *arrival, size_t first_part, size_t end_part);
/* Starts the stripes that can start. Returns whether everything has landed. */
bool ppi_fetch_continue(struct ppi_arrival *arrival);
/* Drops the stripes that are not under way. Returns whether no stripe is left. */
bool ppi_fetch_abandon(struct ppi_arrival *arrival);
/* Stops writing to the memory that a placer gave, for an arrival with `may_be_unplaced` that is no
 * longer wanted. Returns true once that memory is free, and the arrival then counts as not placed.
 * With `closes_links`, it asks for the links that still carry its writes to be replaced. */
bool ppi_fetch_unplace(struct ppi_arrival *arrival, bool closes_links);
/* ppi_fetch_unplace, for a rendezvous that is no reply. Its sender gets PP_ERR_REFUSED. */
bool ppi_fetch_decline(struct ppi_arrival *arrival, bool closes_links);
