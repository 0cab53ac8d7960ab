/* A slab is aligned to its size, so a parcel's address gives its slab. The parcels fill the slab
 * from the front, and their bodies from the back. The slab is freed with its last parcel.
 *
 * The program may pass any pointer, so a slab is looked up before it is touched. */
#include "core/parcels/receive/slab.h"

#include <stdlib.h>

#include "core/state/job.h"

enum { SLAB_SIZE = 16 * PPI_KIB };
/* The lane's references to the slab that it fills. It gives one to each parcel. */
enum { LANE_REFERENCES = SLAB_SIZE };

struct slot {
    pp_parcel parcel;
    atomic_uint keeps;
};

struct ppi_slab {
    struct ppi_entry entry;
    struct ppi_slabs *owner;
    atomic_uint references;
    _Alignas(PPI_CACHE_LINE) struct slot slots[];
};

static struct ppi_slab *slab_at(const void *address)
{
    return (struct ppi_slab *)((uintptr_t)address / SLAB_SIZE * SLAB_SIZE);
}

static uint64_t key_of(const struct ppi_slab *slab)
{
    return (uintptr_t)slab / SLAB_SIZE;
}

void ppi_slabs_init(struct ppi_slabs *slabs)
{
    pthread_mutex_init(&slabs->lock, NULL);
}

void ppi_slabs_free(struct ppi_slabs *slabs)
{
    ppi_table_free(&slabs->table);
    free(slabs->spare);
    pthread_mutex_destroy(&slabs->lock);
}

static PPI_OUT_OF_LINE void retire(struct ppi_slab *slab)
{
    struct ppi_slabs *slabs = slab->owner;
    pthread_mutex_lock(&slabs->lock);
    ppi_table_remove(&slabs->table, &slab->entry);
    atomic_store_explicit(&slabs->count, slabs->table.count, memory_order_relaxed);
    if (atomic_load_explicit(&slabs->recent, memory_order_relaxed) == slab)
        atomic_store_explicit(&slabs->recent, NULL, memory_order_relaxed);
    struct ppi_slab *surplus = slabs->spare;
    slabs->spare = slab;
    pthread_mutex_unlock(&slabs->lock);
    free(surplus);
}

static void drop(struct ppi_slab *slab, unsigned references)
{
    if (PPI_UNLIKELY(atomic_fetch_sub(&slab->references, references) == references))
        retire(slab);
}

/* Returns false if memory has run out. */
static bool open_next(struct ppi_slabs *slabs)
{
    if (slabs->open)
        drop(slabs->open, LANE_REFERENCES - slabs->filled);
    pthread_mutex_lock(&slabs->lock);
    struct ppi_slab *slab = slabs->spare ? slabs->spare : aligned_alloc(SLAB_SIZE, SLAB_SIZE);
    if (slab)
        *slab = (struct ppi_slab){.entry.key = key_of(slab), slabs, LANE_REFERENCES};
    const bool is_open = slab && ppi_table_add(&slabs->table, &slab->entry);
    atomic_store_explicit(&slabs->count, slabs->table.count, memory_order_relaxed);
    slabs->spare = is_open ? NULL : slab;
    pthread_mutex_unlock(&slabs->lock);
    slabs->open = is_open ? slab : NULL;
    slabs->filled = 0;
    slabs->room = is_open ? SLAB_SIZE - sizeof *slab : 0;
    return is_open;
}

size_t ppi_slabs_fill(struct ppi_slabs *slabs, const pp_parcel *model, size_t count,
                      const pp_parcel **parcels)
{
    const size_t stride = ppi_stride(model->size), each = sizeof(struct slot) + stride;
    if (slabs->room < each && !open_next(slabs))
        return 0;
    if (count * each > slabs->room)
        count = slabs->room / each;
    struct slot *slots = &slabs->open->slots[slabs->filled];
    uint8_t *bodies = (uint8_t *)slots + slabs->room - count * stride;
    ppi_copy(bodies, model->data, count * stride);
    const pp_parcel same = *model;
    for (size_t i = 0; i < count; i++) {
        slots[i].parcel = same;
        slots[i].parcel.data = bodies + i * stride;
        atomic_store_explicit(&slots[i].keeps, 1, memory_order_relaxed);
        parcels[i] = &slots[i].parcel;
    }
    slabs->filled += (uint32_t)count;
    slabs->room -= (uint32_t)(count * each);
    return count;
}

static PPI_OUT_OF_LINE bool is_slab(const pp_port *lane, struct ppi_slab *slab)
{
    const struct ppi_job *job = lane->job;
    bool is_found = false;
    for (int i = 0; i < job->lane_count && !is_found; i++) {
        struct ppi_slabs *slabs = &job->lanes[(lane->index + i) % job->lane_count]->slabs;
        if (atomic_load_explicit(&slabs->count, memory_order_relaxed) == 0)
            continue;
        pthread_mutex_lock(&slabs->lock);
        is_found = ppi_table_find(&slabs->table, key_of(slab)) != NULL;
        if (is_found)
            atomic_store_explicit(&slabs->recent, slab, memory_order_relaxed);
        pthread_mutex_unlock(&slabs->lock);
    }
    return is_found;
}

/* Returns NULL unless the parcel is in a slab, and is kept. */
static inline struct slot *find(const pp_port *lane, const pp_parcel *parcel)
{
    struct ppi_slab *slab = slab_at(parcel);
    if (PPI_UNLIKELY(slab != atomic_load_explicit(&lane->slabs.recent, memory_order_relaxed)) &&
        !is_slab(lane, slab))
        return NULL;
    struct slot *slot = (struct slot *)parcel;
    return slab && slot >= slab->slots &&
                   (size_t)((uint8_t *)slot - (uint8_t *)slab->slots) % sizeof *slot == 0 &&
                   atomic_load_explicit(&slot->keeps, memory_order_relaxed) > 0
               ? slot
               : NULL;
}

bool ppi_slabs_keep(pp_port *lane, const pp_parcel *parcel)
{
    struct slot *slot = find(lane, parcel);
    if (slot)
        slot->keeps++;
    return slot != NULL;
}

bool ppi_slabs_release(pp_port *lane, const pp_parcel *parcel)
{
    struct slot *slot = find(lane, parcel);
    if (!slot)
        return false;
    /* The holder of the only reference races with nobody, and saves a locked instruction. */
    if (PPI_LIKELY(atomic_load_explicit(&slot->keeps, memory_order_acquire) == 1))
        atomic_store_explicit(&slot->keeps, 0, memory_order_relaxed);
    else if (slot->keeps-- > 1)
        return true;
    drop(slab_at(parcel), 1);
    return true;
}
