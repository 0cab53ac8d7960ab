/* Parcels that outlive their handler. */
#ifndef PPI_KEEP_H
#define PPI_KEEP_H

#include "core/arrival.h"

/* Keeps the parcel that the lane is handling. NULL if memory has run out. */
struct ppi_arrival *ppi_keep_current(pp_port *lane);
/* Lets go of it once. Safe from any thread. */
void ppi_keep_drop(struct ppi_job *job, struct ppi_arrival *arrival);
void ppi_keep_drop_all(struct ppi_job *job);

#endif
