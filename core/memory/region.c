/* pp_expose, and the tables of regions and views. Registration is lazy: a rail registers a region's
 * memory only when a peer first attaches over that rail. */
#include "core/memory/region.h"

#include <stdlib.h>

#include "base/error.h"
#include "core/memory/wire.h"

struct registration {
    struct ppi_list node;
    struct ppi_rail *rail;
    uint32_t revocations; /* The rail's count when the registration was made. */
    struct ppi_registration made;
};

static pp_status check_arguments(const void *data, size_t size, unsigned rights,
                                 const pp_remote *remote)
{
    if (!remote)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_expose needs a place for the pp_remote");
    if (!data && size > 0)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_expose: data is NULL, but its size is %zu", size);
    if (size > PPI_MAX_REGION || size > UINTPTR_MAX - (uintptr_t)data)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_expose: %zu bytes at %p pass the end of memory", size,
                        data);
    if (rights & ~(unsigned)(PP_READ | PP_WRITE))
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_expose: the rights %#x have bits other than PP_READ and PP_WRITE",
                        rights);
    return PP_OK;
}

pp_status pp_expose(pp_port *port, void *data, size_t size, unsigned rights,
                    pp_signal_handler on_signal, void *user, pp_remote *remote)
{
    pp_status status = ppi_require_phase(port, PPI_RUNNING, "pp_expose");
    if (status == PP_OK)
        status = check_arguments(data, size, rights, remote);
    if (status != PP_OK)
        return status;
    struct ppi_job *job = port->job;
    uint64_t id = 0;
    if (job->regions.random && job->regions.random(&id, sizeof id) != PP_OK)
        return PP_ERR_PROVIDER;
    struct ppi_region *region = malloc(sizeof *region);
    if (!region)
        return ppi_out_of_memory("a region");
    *region = (struct ppi_region){.data = data,
                                  .size = size,
                                  .rights = rights,
                                  .on_signal = on_signal,
                                  .user = user,
                                  .block = ppi_heap_hold(&job->heap, data, size)};
    ppi_list_init(&region->views);
    struct ppi_remote fields = {
        .size = size,
        .rank = (uint32_t)job->rank,
        .traits = (uint16_t)(rights | (on_signal ? PPI_TAKES_SIGNALS : 0U) |
                             (ppi_region_is_shared(region) ? PPI_IS_SHARED : 0U)),
        .misalignment = (uintptr_t)data % sizeof(uint64_t),
        .job = job->id,
    };

    pthread_mutex_lock(&job->regions.lock);
    fields.region = region->entry.key = id ? id : ++job->regions.last_id;
    bool is_added = ppi_table_add(&job->regions.by_id, &region->entry);
    pthread_mutex_unlock(&job->regions.lock);
    if (!is_added) {
        ppi_region_free(job, region);
        return ppi_out_of_memory("a region");
    }
    ppi_remote_write(remote, &fields);
    return PP_OK;
}

struct ppi_region *ppi_region_take(struct ppi_job *job, uint64_t id)
{
    pthread_mutex_lock(&job->regions.lock);
    struct ppi_region *region = ppi_table_find(&job->regions.by_id, id);
    if (region)
        ppi_table_remove(&job->regions.by_id, &region->entry);
    pthread_mutex_unlock(&job->regions.lock);
    return region;
}

void ppi_region_free(struct ppi_job *job, struct ppi_region *region)
{
    assert(ppi_list_is_empty(&region->views));
    ppi_heap_drop(&job->heap, region->block);
    free(region);
}

void ppi_regions_free(struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++) {
        for (void *view; (view = ppi_table_drain(&job->lanes[i]->memory.views));)
            ppi_view_free(view);
        free(job->lanes[i]->memory.signal_ids.all);
    }
    for (void *region; (region = ppi_table_drain(&job->regions.by_id));)
        ppi_region_free(job, region);
    pthread_mutex_destroy(&job->regions.lock);
}

static pp_status add_view(pp_port *lane, struct ppi_region *region, struct ppi_view **made)
{
    struct ppi_view *view = ppi_table_add_new(&lane->memory.views, region->entry.key, sizeof *view);
    if (!view)
        return PP_ERR_MEMORY;
    view->region = region;
    view->lane = lane;
    view->data = region->data;
    view->signal_limit = region->on_signal && region->rights & PP_WRITE ? region->size : 0;
    PPI_INIT_LISTS(&view->importers, &view->registrations);
    ppi_list_append(&region->views, &view->region_node);
    *made = view;
    return PP_OK;
}

pp_status ppi_view_make(pp_port *lane, uint64_t id, struct ppi_view **view)
{
    ppi_assert_locked(lane);
    struct ppi_regions *regions = &lane->job->regions;
    pthread_mutex_lock(&regions->lock);
    struct ppi_region *region = ppi_table_find(&regions->by_id, id);
    pp_status status = region ? add_view(lane, region, view) : PP_ERR_ACCESS;
    pthread_mutex_unlock(&regions->lock);
    return status;
}

static void deregister(struct registration *registration)
{
    registration->rail->ops->deregister_memory(registration->rail, &registration->made);
    ppi_list_remove(&registration->node);
    free(registration);
}

void ppi_view_free(struct ppi_view *view)
{
    assert(ppi_list_is_empty(&view->importers));
    PPI_EACH (struct registration, registration, &view->registrations)
        deregister(registration);
    ppi_table_remove(&view->lane->memory.views, &view->entry);
    ppi_list_remove(&view->region_node);
    free(view);
}

const struct ppi_registration *ppi_view_register(struct ppi_view *view, struct ppi_rail *rail)
{
    PPI_EACH (struct registration, registration, &view->registrations)
        if (registration->rail == rail) {
            if (registration->revocations == rail->revocations)
                return &registration->made;
            deregister(registration);
        }
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return NULL;

    const struct ppi_region *region = view->region;
    struct ppi_error error;
    if (rail->ops->register_memory(rail, region->data, region->size, region->rights,
                                   &registration->made, &error) != PP_OK) {
        ppi_log(&view->lane->job->log, PP_LOG_INFO, "accesses to a region go in frames: %s",
                error.text);
        free(registration);
        return NULL;
    }
    registration->rail = rail;
    registration->revocations = rail->revocations;
    ppi_list_append(&view->registrations, &registration->node);
    return &registration->made;
}
