/* Kept parcels, which outlive their handler. */
#pragma once

#include "core/parcels/receive/arrival.h"

/* Drops the lane's own reference to a parcel that its handler kept, which may free the parcel. */
void ppi_keep_end_handling(struct ppi_arrival *arrival);
/* Also frees the parcels that are still kept. */
void ppi_kept_free(pp_port *lane);

/* Keeps the parcel whose handler is running. Returns NULL if memory has run out. */
const pp_parcel *ppi_keep_current(pp_port *lane);
/* The bytes of the body and the chunks of a parcel that ppi_keep_current returned. */
uint64_t ppi_kept_size(const pp_parcel *kept);

void ppi_kept_recycle_all(pp_port *lane);

/* Returns the memory of released parcels to the lane's pool. */
static inline void ppi_kept_recycle(pp_port *lane)
{
    if (atomic_load_explicit(&lane->kept.released, memory_order_relaxed))
        ppi_kept_recycle_all(lane);
}

/* Whether the request is a kept call that is unanswered. */
bool ppi_keep_has_call(pp_port *lane, const pp_parcel *request);
/* Marks a kept request as answered, and stores its call id. Returns NULL unless the request is a
 * kept call that was unanswered. */
struct ppi_arrival *ppi_keep_take_call(pp_port *lane, const pp_parcel *request, pp_call_id *call);
/* Undoes ppi_keep_take_call, for a reply that could not be sent. */
void ppi_keep_return_call(struct ppi_arrival *arrival, pp_call_id call);
