/* Parcels that outlive their handler. */
#ifndef PPI_KEEP_H
#define PPI_KEEP_H

#include "core/parcels/receive/arrival.h"

/* Ends the lane's own hold on a parcel that its handler kept, which may free it. */
void ppi_keep_end_handling(struct ppi_arrival *arrival);
void ppi_kept_init(struct ppi_kept *kept);
/* With the parcels that are still in it. */
void ppi_kept_free(struct ppi_kept *kept);

/* Marks a kept request as answered. NULL unless it is kept, and is a call that was not answered. */
struct ppi_arrival *ppi_keep_take_call(pp_port *lane, const pp_parcel *request, pp_call_id *call);
/* Undoes that, for a reply that could not be sent. */
void ppi_keep_return_call(struct ppi_arrival *arrival, pp_call_id call);

#endif
