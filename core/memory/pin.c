/* pp_pin and pp_unpin: the program's promise that memory stays mapped, so that rails may keep the
 * memory registered. */
#include "base/error.h"
#include "core/state/buffer.h"
#include "core/state/job.h"
#include "core/state/threads/lock.h"

static pp_status check_range(const pp_port *port, const void *data, size_t size, const char *caller)
{
    if (!port || (!data && size > 0) || size > UINTPTR_MAX - (uintptr_t)data)
        return ppi_fail(PP_ERR_ARGUMENT, "%s needs a port and a range of memory", caller);
    return PP_OK;
}

pp_status pp_pin(pp_port *port, void *data, size_t size)
{
    const pp_status status = check_range(port, data, size, "pp_pin");
    if (status != PP_OK || size == 0)
        return status;
    return ppi_heap_pin(&port->job->heap, data, size) ? PP_OK : ppi_out_of_memory("a pinned range");
}

static bool is_in_use(const struct ppi_job *job, pp_chunk memory)
{
    bool is_used = false;
    for (int i = 0; i < job->lane_count && !is_used; i++) {
        ppi_lock(job->lanes[i]);
        is_used = ppi_buffers_overlap(job->lanes[i], memory);
        ppi_unlock(job->lanes[i]);
    }
    return is_used;
}

/* The program may unmap the memory next, so its registrations end now. */
static void sweep_rails(const struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        ppi_lock(lane);
        for (struct ppi_rail **rail = lane->rails; rail < lane->rails + job->rail_count; rail++)
            if ((*rail)->caps.holds_buffers)
                (*rail)->ops->sweep_buffers(*rail);
        ppi_unlock(lane);
    }
}

pp_status pp_unpin(pp_port *port, void *data, size_t size)
{
    const pp_status status = check_range(port, data, size, "pp_unpin");
    if (status != PP_OK || size == 0)
        return status;
    struct ppi_job *job = port->job;
    if (ppi_heap_is_pinned(&job->heap, data, size) && is_in_use(job, (pp_chunk){data, size}))
        return ppi_fail(PP_ERR_STATE,
                        "pp_unpin: a transfer is using the %zu bytes at %p; wait until it is done",
                        size, data);
    if (!ppi_heap_unpin(&job->heap, data, size))
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_unpin: the %zu bytes at %p are not a range that was given to pp_pin",
                        size, data);
    sweep_rails(job);
    return PP_OK;
}
