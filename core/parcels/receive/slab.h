/* Slabs hold the small parcels that pp_take has handed out. Such a parcel costs no allocation and
 * no lock, either to make or to release. */
#pragma once

#include "core/state/lane.h"

enum { PPI_SLAB_SIZE = 16 * PPI_KIB };

struct ppi_slab_slot {
    pp_parcel parcel;
    atomic_uint keeps;
};

struct ppi_slab {
    struct ppi_entry entry;
    struct ppi_list node;
    uint32_t filled;
    uint32_t released; /* The slots before this one are known to be released. */
    _Alignas(PPI_CACHE_LINE) struct ppi_slab_slot slots[];
};

void ppi_slabs_init(struct ppi_slabs *slabs);
/* Also frees the parcels that are still kept. */
void ppi_slabs_free(struct ppi_slabs *slabs);

/* Makes up to `count` kept parcels that are like `model`. Their bodies are copied from
 * `model->data`, where they lie ppi_stride apart. Returns how many it made, which is 0 only if
 * memory has run out. The caller holds the lane's lock. */
size_t ppi_slabs_fill(struct ppi_slabs *slabs, const pp_parcel *model, size_t count,
                      const pp_parcel **parcels);

/* Frees a slab whose parcels have all been released, if the next in turn is one. */
void ppi_slabs_sweep(struct ppi_slabs *slabs);

/* The functions below are safe from any thread. */

/* Whether a lane of the job has a slab at this address. */
bool ppi_slabs_include(const pp_port *lane, struct ppi_slab *slab);

/* Returns NULL unless the parcel is in a slab, and is kept. */
static inline struct ppi_slab_slot *ppi_slab_slot_find(const pp_port *lane, const pp_parcel *parcel)
{
    const uintptr_t offset = (uintptr_t)parcel % PPI_SLAB_SIZE;
    struct ppi_slab *slab = (struct ppi_slab *)((uintptr_t)parcel - offset);
    if (PPI_UNLIKELY(slab != atomic_load_explicit(&lane->slabs.recent, memory_order_relaxed)) &&
        !ppi_slabs_include(lane, slab))
        return NULL;
    struct ppi_slab_slot *slot = (struct ppi_slab_slot *)parcel;
    return PPI_LIKELY(slab && offset >= sizeof *slab &&
                      (offset - sizeof *slab) % sizeof *slot == 0 &&
                      atomic_load_explicit(&slot->keeps, memory_order_relaxed) > 0)
               ? slot
               : NULL;
}

static inline void ppi_slab_slot_release(struct ppi_slab_slot *slot)
{
    /* The holder of the only reference races with nobody. */
    if (PPI_LIKELY(atomic_load_explicit(&slot->keeps, memory_order_acquire) == 1))
        atomic_store_explicit(&slot->keeps, 0, memory_order_release);
    else
        slot->keeps--;
}
