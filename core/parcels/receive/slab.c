/* A slab is aligned to its size, so a parcel's address gives its slab. The parcels fill the slab
 * from the front, and their bodies from the back. Releasing a parcel only marks it, which needs no
 * locked instruction. The lane looks through its full slabs in turn for one that is free.
 *
 * The program may pass any pointer, so a slab is looked up before it is touched. */
#include "core/parcels/receive/slab.h"

#include <stdlib.h>

#include "core/state/job.h"

static uint64_t key_of(const struct ppi_slab *slab)
{
    return (uintptr_t)slab / PPI_SLAB_SIZE;
}

void ppi_slabs_init(struct ppi_slabs *slabs)
{
    ppi_list_init(&slabs->full);
    pthread_mutex_init(&slabs->lock, NULL);
}

void ppi_slabs_free(struct ppi_slabs *slabs)
{
    ppi_table_free(&slabs->table);
    pthread_mutex_destroy(&slabs->lock);
}

/* Returns the first of the full slabs if it is free, and otherwise moves it to the end. */
static struct ppi_slab *take_free(struct ppi_slabs *slabs)
{
    struct ppi_list *node = ppi_list_pop(&slabs->full);
    if (!node)
        return NULL;
    struct ppi_slab *slab = PPI_OWNER(node, struct ppi_slab, node);
    uint32_t released = slab->released;
    /* Acquire pairs with ppi_slab_slot_release: the program has finished with the parcel. */
    while (released < slab->filled &&
           atomic_load_explicit(&slab->slots[released].keeps, memory_order_acquire) == 0)
        released++;
    slab->released = released;
    if (released == slab->filled)
        return slab;
    ppi_list_append(&slabs->full, node);
    return NULL;
}

void ppi_slabs_sweep(struct ppi_slabs *slabs)
{
    /* One is left for the next slab that is needed. */
    struct ppi_slab *slab = slabs->full.next != slabs->full.previous ? take_free(slabs) : NULL;
    if (!slab)
        return;
    pthread_mutex_lock(&slabs->lock);
    ppi_table_remove(&slabs->table, &slab->entry);
    atomic_store_explicit(&slabs->count, slabs->table.count, memory_order_relaxed);
    atomic_store_explicit(&slabs->recent, NULL, memory_order_relaxed);
    pthread_mutex_unlock(&slabs->lock);
    free(slab);
}

/* Returns NULL if memory has run out. */
static struct ppi_slab *allocate(struct ppi_slabs *slabs)
{
    struct ppi_slab *slab = aligned_alloc(PPI_SLAB_SIZE, PPI_SLAB_SIZE);
    if (!slab)
        return NULL;
    *slab = (struct ppi_slab){.entry.key = key_of(slab)};
    pthread_mutex_lock(&slabs->lock);
    const bool is_added = ppi_table_add(&slabs->table, &slab->entry);
    atomic_store_explicit(&slabs->count, slabs->table.count, memory_order_relaxed);
    pthread_mutex_unlock(&slabs->lock);
    if (is_added)
        return slab;
    free(slab);
    return NULL;
}

/* Returns false if memory has run out. */
static bool open_next(struct ppi_slabs *slabs)
{
    struct ppi_slab *slab = take_free(slabs);
    ppi_slabs_sweep(slabs);
    if (!slab && !(slab = allocate(slabs)))
        return false;
    if (slabs->open)
        ppi_list_append(&slabs->full, &slabs->open->node);
    slab->filled = slab->released = 0;
    slabs->open = slab;
    slabs->room = PPI_SLAB_SIZE - sizeof *slab;
    return true;
}

size_t ppi_slabs_fill(struct ppi_slabs *slabs, const pp_parcel *model, size_t count,
                      const pp_parcel **parcels)
{
    const size_t stride = ppi_stride(model->size), each = sizeof(struct ppi_slab_slot) + stride;
    if (slabs->room < each && !open_next(slabs))
        return 0;
    if (count * each > slabs->room)
        count = slabs->room / each;
    struct ppi_slab_slot *slots = &slabs->open->slots[slabs->open->filled];
    uint8_t *bodies = (uint8_t *)slots + slabs->room - count * stride;
    ppi_copy(bodies, model->data, count * stride);
    const int source = model->source;
    const pp_action action = model->action;
    const size_t size = model->size;
    for (size_t i = 0; i < count; i++, bodies += stride) {
        pp_parcel *parcel = &slots[i].parcel;
        parcel->source = source;
        parcel->action = action;
        parcel->data = bodies;
        parcel->size = size;
        parcel->status = PP_OK;
        parcel->chunks = parcel->context = NULL;
        parcel->chunk_count = 0;
        atomic_store_explicit(&slots[i].keeps, 1, memory_order_relaxed);
        parcels[i] = parcel;
    }
    slabs->open->filled += (uint32_t)count;
    slabs->room -= (uint32_t)(count * each);
    return count;
}

bool ppi_slabs_include(const pp_port *lane, struct ppi_slab *slab)
{
    const struct ppi_job *job = lane->job;
    bool is_found = false;
    for (int i = 0; i < job->lane_count && !is_found; i++) {
        struct ppi_slabs *slabs = &job->lanes[i]->slabs;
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
