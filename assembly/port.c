/* pp_open, pp_close, pp_leave and pp_abort: puts a port together from the core, the providers and
 * the bootstrap, and takes it apart. pp_start is in start.c. */
#include "assembly/address_exchange.h"
#include "assembly/background.h"
#include "assembly/pollers.h"
#include "assembly/rails.h"
#include "assembly/service.h"
#include "assembly/waiter.h"
#include "base/error.h"
#include "bootstrap/launchers/pprun.h"
#include "core/engine/counters.h"
#include "core/engine/interrupt.h"
#include "core/engine/life_cycle.h"
#include "core/state/trace/trace.h"
#include "providers/selection/devices.h"
#include "system/deadline.h"
#include "system/locality.h"
#include "system/numa.h"
#include "system/pages.h"
#include "system/random.h"
#include "system/stdio_descriptors.h"

static pp_status set_up_lane(pp_port *lane)
{
    lane->pool.place = ppi_numa_place;
    lane->pool.node = lane->job->numa_node;
    lane->pool.free_large = ppi_pages_free_large;
    lane->pool.pages = &lane->job->heap.pages;
    return ppi_waiter_open(lane);
}

pp_status pp_open_with_log(const char *settings, pp_log_handler handler, void *user, pp_port **port)
{
    if (!port)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_open needs a place for the port");
    *port = NULL;
    struct ppi_job *job;
    pp_status status = ppi_job_create(settings, &job);
    if (status != PP_OK)
        return status;
    job->log.handler = handler;
    job->log.user = user;
    ppi_settings_warn_of_unknown(&job->log);
    job->heap.pages.ops = &ppi_memfd_pages;
    job->regions.random = ppi_random;
    const struct ppi_locality here = ppi_locality_here();
    job->host = ppi_mix(here.kernel, here.network);
    ppi_stdio_reserve();
    status = ppi_bootstrap_check(&job->settings);

    if (status == PP_OK)
        status = ppi_selection_check(&job->settings, &job->numa_node);
    ppi_heap_prefer_node(&job->heap, job->numa_node);
    if (status == PP_OK)
        status = ppi_rails_check(&job->settings);
    if (status == PP_OK)
        status = ppi_trace_file_prepare(job->settings.trace, &job->log, &job->trace_file);
    for (int i = 0; i < job->lane_count && status == PP_OK; i++)
        status = set_up_lane(job->lanes[i]);
    ppi_stdio_release();
    if (status != PP_OK) {
        ppi_job_free(job);
        return status;
    }
    ppi_interrupt_list(job);
    *port = job->lanes[0];
    ppi_pprun_note_opened();
    return PP_OK;
}

pp_status pp_open(const char *settings, pp_port **port)
{
    return pp_open_with_log(settings, NULL, NULL, port);
}

static void stop_threads(pp_port *port)
{
    struct ppi_job *job = port->job;
    job->close_interrupt = ppi_interrupt_watch(&port->interrupts);
    ppi_pollers_stop(job);
    ppi_background_thread_stop(job);
    ppi_service_stop_connecting(job);
}

/* Takes the port apart, once the job has been closed with this status. */
static pp_status free_port(struct ppi_job *job, pp_status status)
{
    struct ppi_service *service = job->service;
    ppi_service_stop(service);
    const bool has_run = job->phase == PPI_CLOSING;
    if (has_run && job->settings.stats)
        ppi_counters_log(job);
    if (has_run)
        ppi_pprun_note_state("waits in pp_close for the other ranks to leave it");

    /* Leaving the bootstrap waits for the other ranks, which may in turn be waiting to see this
     * rank's rails close. The lanes stay until the end, for pp_interrupt. */
    ppi_bootstrap_note_closed(job->bootstrap);
    ppi_job_close_rails(job);
    ppi_deadlines_heed(job->close_interrupt);
    ppi_bootstrap_leave(job->bootstrap);
    if (status == PP_OK && ppi_thread_is_interrupted())
        status =
            ppi_fail(PP_ERR_CANCELED, "pp_close was interrupted, so this rank has left the job");
    ppi_deadlines_heed((struct ppi_interrupt){0});
    ppi_exchange_free_job(job);
    ppi_service_free(service);
    if (has_run)
        ppi_pprun_note_state("has closed its port");
    return status;
}

pp_status pp_close(pp_port *port)
{
    const pp_status status = port ? ppi_require_no_callback("pp_close") : PP_OK;
    if (!port || status != PP_OK)
        return status;
    stop_threads(port);
    return free_port(port->job, ppi_job_close(port->job));
}

pp_status pp_leave(pp_port *port, int timeout_ms)
{
    const pp_status status = port ? ppi_require_no_callback("pp_leave") : PP_OK;
    if (!port || status != PP_OK)
        return status;
    if (timeout_ms < -1)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_leave: the timeout is %d; use -1 for none",
                        timeout_ms);
    stop_threads(port);
    const uint64_t timeout = timeout_ms < 0 ? PPI_NEVER : (uint64_t)timeout_ms * PPI_MILLISECOND;
    return free_port(port->job, ppi_job_leave(port->job, timeout));
}

void pp_abort(pp_port *port, int exit_code)
{
    if (port)
        ppi_trace_write(port->job);
    ppi_bootstrap_abort(port ? port->job->bootstrap : NULL, exit_code);
}
