/* Slabs hold the small parcels that pp_take has handed out. Such a parcel costs no allocation and
 * no lock, either to make or to release. */
#pragma once

#include "core/state/lane.h"

/* The longest body that a slab takes. */
enum { PPI_MAX_SLAB_BODY = 512 };

void ppi_slabs_init(struct ppi_slabs *slabs);
/* Also frees the parcels that are still kept. */
void ppi_slabs_free(struct ppi_slabs *slabs);

/* Makes up to `count` kept parcels that are like `model`. Their bodies are copied from
 * `model->data`, where they lie ppi_stride apart. Returns how many it made, which is 0 only if
 * memory has run out. The caller holds the lane's lock. */
size_t ppi_slabs_fill(struct ppi_slabs *slabs, const pp_parcel *model, size_t count,
                      const pp_parcel **parcels);

/* These two are safe from any thread. They return false if the parcel is in no slab of the job. */
bool ppi_slabs_keep(pp_port *lane, const pp_parcel *parcel);
bool ppi_slabs_release(pp_port *lane, const pp_parcel *parcel);
