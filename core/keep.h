/* Parcels that outlive their handler. */
#ifndef PPI_KEEP_H
#define PPI_KEEP_H

#include "core/arrival.h"

/* Keeps the parcel that the lane is handling. NULL if memory has run out. */
struct ppi_arrival *ppi_keep_current(pp_port *lane);
/* Lets go of it once; the last time refuses a call that is unanswered. Safe from any thread. */
void ppi_keep_drop(struct ppi_job *job, struct ppi_arrival *arrival);
void ppi_keep_drop_all(struct ppi_job *job);

/* Marks a kept request as answered. NULL unless it is kept, and is a call that was not answered. */
struct ppi_arrival *ppi_keep_take_call(struct ppi_job *job, const pp_parcel *request,
                                       pp_call_id *call);
/* Undoes that, for a reply that could not be sent. */
void ppi_keep_return_call(struct ppi_job *job, struct ppi_arrival *arrival, pp_call_id call);

#endif
