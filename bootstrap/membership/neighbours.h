/* The ranks to which this rank keeps lifelines: its neighbours in the repaired tree, and for a few
 * seconds any other rank that the detector needs to hear from. */
#pragma once

#include "bootstrap/membership/state.h"

/* Returns NULL if `rank` is no neighbour. */
struct ppi_neighbour *ppi_neighbour_find(struct ppi_detector *detector, int rank);
/* Returns NULL if the table is full. */
struct ppi_neighbour *ppi_neighbour_find_or_add(struct ppi_detector *detector, int rank);
/* Closes the lifeline, and keeps the entry, so that the lifeline is opened again. */
void ppi_neighbour_disconnect(struct ppi_neighbour *neighbour);
/* Closes the lifeline, and frees the entry. */
void ppi_neighbour_remove(struct ppi_neighbour *neighbour);

/* Removes the neighbours that are lost, and adds the ranks that take their positions. */
void ppi_neighbours_repair(struct ppi_detector *detector);

/* The next three ask for temporary lifelines. A request is dropped if too many are open already. */

void ppi_neighbours_want(struct ppi_detector *detector, int rank);
/* Asks for lifelines to the tree neighbours of `rank`, which is slow to answer. */
void ppi_neighbours_bypass(struct ppi_detector *detector, int rank);
/* Asks for lifelines to a few more hosts, to find out whether this host reaches any. */
void ppi_neighbours_probe_hosts(struct ppi_detector *detector);
