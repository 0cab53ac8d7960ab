/* The regions that this rank has exposed, and what each lane keeps for those that it has met. */
#ifndef PPI_REGION_H
#define PPI_REGION_H

#include "core/memory/remote.h"
#include "core/state/peer.h"
#include "core/state/threads/lock.h"

/* Nothing in it changes while it is in the job's table, but for its list of views. */
struct ppi_region {
    struct ppi_entry entry;
    uint8_t *data;
    uint64_t size;
    unsigned rights;
    pp_signal_handler on_signal;
    void *user;
    struct ppi_block *block; /* NULL unless it is pp_alloc memory. */
    struct ppi_list views;
};

/* A region as one lane has it. The region outlives its views. */
struct ppi_view {
    struct ppi_entry entry;
    const struct ppi_region *region;
    uint64_t open_to_signals; /* The region's size while it takes them, and else 0. */
    uint8_t *data;            /* The region's, to have it at hand. */
    pp_port *lane;
    struct ppi_list region_node;
    struct ppi_list importers, registrations;
    bool is_closing;
    uint64_t closing_since;
};

/* Takes a region out of the job's table, so that no lane meets it for the first time any more.
 * NULL if it is not there. */
struct ppi_region *ppi_region_take(struct ppi_job *job, uint64_t id);
/* It has no views. */
void ppi_region_free(struct ppi_job *job, struct ppi_region *region);
/* With the peers gone, and the rails still there. */
void ppi_regions_free(struct ppi_job *job);

pp_status ppi_view_make(pp_port *lane, uint64_t id, struct ppi_view **view);
/* It has no guests. */
void ppi_view_free(struct ppi_view *view);
/* Exposes the region on a rail, the first time that it is asked. NULL if the rail cannot. */
const struct ppi_registration *ppi_view_register(struct ppi_view *view, struct ppi_rail *rail);

/* PP_ERR_ACCESS if there is no such region, or it is being revoked. Sets no sentence. */
static inline pp_status ppi_view_get(pp_port *lane, uint64_t id, struct ppi_view **view)
{
    *view = ppi_table_find(&lane->memory.views, id);
    if (PPI_UNLIKELY(!*view))
        return ppi_view_make(lane, id, view);
    return (*view)->is_closing ? PP_ERR_ACCESS : PP_OK;
}

static inline void ppi_region_signal(const struct ppi_region *region, pp_port *lane, int source,
                                     uint64_t value)
{
    ppi_begin_callback(lane);
    region->on_signal(lane, source, value, region->user);
    ppi_end_callback(lane);
    lane->events++;
}

/* Whether ranks on this host can map it. */
static inline bool ppi_region_is_shared(const struct ppi_region *region)
{
    return region->block && region->block->span.offset != PPI_PRIVATE;
}

#endif
