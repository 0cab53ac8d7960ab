/* The receiver's half of a rendezvous: cutting it into stripes, and seeing each one land. */
#ifndef PPI_FETCH_H
#define PPI_FETCH_H

#include "core/parcels/receive/arrival.h"

/* Part 0 is the head, and part 1 + i is chunk i. Their memory is ready. */
void ppi_fetch_begin(struct ppi_arrival *arrival, size_t first_part, size_t end_part);
/* Starts what it can. Returns whether everything has landed. */
bool ppi_fetch_continue(struct ppi_arrival *arrival);
/* With the peer's links closed. Returns whether no read is left to be reported. */
bool ppi_fetch_abandon(struct ppi_arrival *arrival);

#endif
