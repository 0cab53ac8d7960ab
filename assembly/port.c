/* Puts the core, the providers and the bootstrap together, for a port's life cycle. */
#include "assembly/address_exchange.h"
#include "assembly/background.h"
#include "assembly/pollers.h"
#include "assembly/rails.h"
#include "assembly/waiter.h"
#include "base/error.h"
#include "bootstrap/launchers/pprun.h"
#include "core/engine/counters.h"
#include "core/engine/explain.h"
#include "core/engine/life_cycle.h"
#include "core/state/lost_ranks.h"
#include "core/state/trace/trace.h"
#include "providers/selection/devices.h"
#include "system/clock.h"
#include "system/locality.h"
#include "system/numa.h"
#include "system/pages.h"
#include "system/random.h"

static pp_status equip(pp_port *lane)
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
    status = ppi_bootstrap_check(&job->settings);
    if (status == PP_OK)
        status = ppi_random(&job->regions.last_id, sizeof job->regions.last_id);
    if (status == PP_OK)
        status = ppi_selection_check(&job->settings, &job->numa_node);
    ppi_heap_prefer_node(&job->heap, job->numa_node);
    if (status == PP_OK)
        status = ppi_rails_check(&job->settings);
    if (status == PP_OK)
        status = ppi_trace_file_prepare(job->settings.trace, &job->log, &job->trace_file);
    for (int i = 0; i < job->lane_count && status == PP_OK; i++)
        status = equip(job->lanes[i]);
    if (status != PP_OK) {
        ppi_job_free(job);
        return status;
    }
    *port = job->lanes[0];
    ppi_pprun_note_opened();
    return PP_OK;
}

pp_status pp_open(const char *settings, pp_port **port)
{
    return pp_open_with_log(settings, NULL, NULL, port);
}

static pp_status check_may_start(const pp_port *port, const char *caller)
{
    pp_status status = ppi_require_phase(port, PPI_OPEN, caller);
    return status == PP_OK ? ppi_require_no_callback(caller) : status;
}

static void learn_of_loss(void *job, int rank, bool has_closed, const char *reason)
{
    if (has_closed)
        ppi_mark_rank_departed(job, rank, reason);
    else
        ppi_mark_rank_lost(job, rank, reason);
}

static pp_status begin_trace(struct ppi_job *job, const struct ppi_identity *identity)
{
    const struct ppi_host_name host = ppi_host_name();
    const struct ppi_trace_origin origin = {
        identity->rank, identity->size, host.text,
        (int64_t)(ppi_clock_read(CLOCK_REALTIME) - ppi_now(job->lanes[0]))};
    return ppi_trace_begin(job, &origin);
}

static pp_status get_running(struct ppi_job *job, const struct ppi_identity *identity)
{
    pp_status status = ppi_losses_open(job, identity->rank, identity->size);
    if (status == PP_OK && job->trace_file)
        status = begin_trace(job, identity);
    if (status == PP_OK)
        status = ppi_exchange_addresses(job, job->bootstrap, identity);
    if (status != PP_OK)
        return status;
    ppi_heap_prefer_node(&job->heap, ppi_rails_node(job));
    ppi_bootstrap_monitor(job->bootstrap, learn_of_loss, job);
    ppi_pprun_note_running();
    ppi_explain_at(job, ppi_pprun_deadline(), ppi_pprun_note_waits);
    status = ppi_job_start(job, identity->rank, identity->size);
    if (status != PP_OK)
        return status;
    status = ppi_background_thread_start(job);
    if (status == PP_OK)
        status = ppi_pollers_start(job);
    if (status != PP_OK) {
        ppi_background_thread_stop(job);
        job->phase = PPI_FAILED;
        ppi_job_cut_off(job);
    }
    return status;
}

static pp_status fail_to_start(pp_status status)
{
    struct ppi_line state = {0};
    ppi_line_add(&state, "could not start: %s", pp_last_error());
    ppi_pprun_note_state(state.text);
    return status;
}

/* `joined` is how joining the job went. */
static pp_status start(struct ppi_job *job, pp_status joined, struct ppi_bootstrap *bootstrap,
                       const struct ppi_identity *identity)
{
    job->phase = PPI_FAILED;
    if (joined != PP_OK)
        return fail_to_start(joined);
    job->bootstrap = bootstrap;
    job->note_loss = ppi_bootstrap_note_loss;
    job->doubt = ppi_bootstrap_suspect;
    job->log.rank = identity->rank;
    pp_status status = get_running(job, identity);
    if (status == PP_OK)
        return PP_OK;
    ppi_bootstrap_give_up(bootstrap);
    return fail_to_start(status);
}

pp_status pp_start(pp_port *port)
{
    pp_status status = check_may_start(port, "pp_start");
    if (status != PP_OK)
        return status;
    struct ppi_job *job = port->job;
    struct ppi_bootstrap *bootstrap = NULL;
    struct ppi_identity identity;
    ppi_pprun_note_start(NULL);
    status = ppi_bootstrap_join(&job->settings, &job->log, &bootstrap, &identity);
    return start(job, status, bootstrap, &identity);
}

pp_status pp_start_with(pp_port *port, int rank, int size, pp_exchange exchange, void *user)
{
    pp_status status = check_may_start(port, "pp_start_with");
    if (status != PP_OK)
        return status;
    if (!exchange || rank < 0 || rank >= size)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_start_with needs an exchange, and a rank from 0 to "
                        "size - 1; it got rank %d of %d",
                        rank, size);
    if (size > PPI_MAX_RANKS)
        return ppi_fail(PP_ERR_LIMIT, "pp_start_with: a job has at most %d ranks", PPI_MAX_RANKS);
    struct ppi_job *job = port->job;
    struct ppi_bootstrap *bootstrap = NULL;
    struct ppi_identity identity;
    ppi_pprun_note_start(NULL);
    status = ppi_bootstrap_adopt(&job->settings, &job->log, rank, size, exchange, user, &bootstrap,
                                 &identity);
    return start(job, status, bootstrap, &identity);
}

pp_status pp_close(pp_port *port)
{
    if (!port)
        return PP_OK;
    pp_status status = ppi_require_no_callback("pp_close");
    if (status != PP_OK)
        return status;
    struct ppi_job *job = port->job;
    ppi_pollers_stop(job);
    ppi_background_thread_stop(job);
    status = ppi_job_close(job);
    const bool has_run = job->phase == PPI_CLOSING;
    if (has_run && job->settings.stats)
        ppi_counters_log(job);
    if (has_run)
        ppi_pprun_note_state("waits in pp_close for the other ranks to leave it");
    /* Leaving waits for the others, who may be waiting to find this rank's rails gone. */
    struct ppi_bootstrap *bootstrap = job->bootstrap;
    ppi_bootstrap_note_closed(bootstrap);
    ppi_exchange_free_job(job);
    ppi_bootstrap_leave(bootstrap);
    if (has_run)
        ppi_pprun_note_state("has closed its port");
    return status;
}

void pp_abort(pp_port *port, int exit_code)
{
    if (port)
        ppi_trace_write(port->job);
    ppi_bootstrap_abort(port ? port->job->bootstrap : NULL, exit_code);
}
