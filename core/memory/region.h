/* The regions that this rank has exposed, and each lane's view of the regions that it has used. */
#pragma once

#include "core/memory/remote.h"
#include "core/state/peer.h"
#include "core/state/threads/lock.h"

/* While a region is in the job's table, only its list of views changes. */
struct ppi_region {
    struct ppi_entry entry;
    uint8_t *data;
    uint64_t size;
    unsigned rights;
    pp_signal_handler on_signal;
    void *user;
    struct ppi_block *block; /* NULL unless the memory is from pp_alloc. */
    struct ppi_list views;
};

/* A lane's own state for a region, which spares the lane the job's lock. A region outlives its
 * views. */
struct ppi_view {
    struct ppi_entry entry;
    const struct ppi_region *region;
    uint64_t signal_limit; /* The region's size while it accepts signals, and otherwise 0. */
    uint8_t *data;         /* A copy of region->data, for the fast path. */
    pp_port *lane;
    struct ppi_list region_node;
    struct ppi_list importers, registrations;
    bool is_closing;
    uint64_t closing_since;
};

/* Removes a region from the job's table, so that no lane can make a new view of it. Returns NULL if
 * there is no such region. */
struct ppi_region *ppi_region_take(struct ppi_job *job, uint64_t id);
/* The region must have no views. */
void ppi_region_free(struct ppi_job *job, struct ppi_region *region);
/* Frees all regions and views. Call this after the peers are freed, and before the rails are. */
void ppi_regions_free(struct ppi_job *job);

pp_status ppi_view_make(pp_port *lane, uint64_t id, struct ppi_view **view);
/* The view must have no importers. */
void ppi_view_free(struct ppi_view *view);
/* Registers the region with the rail on first use. Returns NULL if the rail cannot register it. */
const struct ppi_registration *ppi_view_register(struct ppi_view *view, struct ppi_rail *rail);

/* Finds or makes the lane's view. Returns PP_ERR_ACCESS if the region does not exist or is being
 * revoked. Sets no error message. */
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

/* Whether other ranks on this host can map the region. */
static inline bool ppi_region_is_shared(const struct ppi_region *region)
{
    return region->block && region->block->span.offset != PPI_PRIVATE;
}
