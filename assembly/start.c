/* pp_start, which takes a port from open to running in three collective steps:
 *
 * 1. Join the job (bootstrap/). Each rank learns its rank, the job's size and the job's token.
 * 2. The address exchange (address_exchange.c). Each rank opens its rails and learns every other
 *    rank's addresses. This runs over the bootstrap's connections, before any parcel is sent.
 * 3. The registration barrier (ppi_job_start). The ranks agree on their actions, with ordinary
 *    parcels. A roster of actions can be larger than a frame and so need a rendezvous, which needs
 *    the peer's addresses. That is why the addresses are exchanged first, in a step of their own.
 */
#include "assembly/address_exchange.h"
#include "assembly/background.h"
#include "assembly/pollers.h"
#include "assembly/rails.h"
#include "base/error.h"
#include "bootstrap/launchers/pprun.h"
#include "core/engine/explain.h"
#include "core/engine/life_cycle.h"
#include "core/state/lost_ranks.h"
#include "core/state/trace/trace.h"
#include "system/clock.h"
#include "system/deadline.h"
#include "system/locality.h"
#include "system/stdio_descriptors.h"

static pp_status check_may_start(const pp_port *port, const char *caller)
{
    pp_status status = ppi_require_phase(port, PPI_OPEN, caller);
    return status == PP_OK ? ppi_require_no_callback(caller) : status;
}

static pp_status begin_trace(struct ppi_job *job, const struct ppi_identity *identity)
{
    const struct ppi_host_name host = ppi_host_name();
    const struct ppi_trace_origin origin = {
        identity->rank, identity->size, host.text,
        (int64_t)(ppi_clock_read(CLOCK_REALTIME) - ppi_now(job->lanes[0]))};
    return ppi_trace_begin(job, &origin);
}

/* Starts the failure detector and the reports to pprun, so that both cover the barrier. */
static void start_monitoring(struct ppi_job *job)
{
    ppi_bootstrap_monitor(job->bootstrap);
    ppi_pprun_note_running();
    ppi_explain_at(job, ppi_pprun_deadline(), ppi_pprun_note_waits);
}

static pp_status start_threads(struct ppi_job *job)
{
    pp_status status = ppi_background_thread_start(job);
    if (status == PP_OK)
        status = ppi_pollers_start(job);
    if (status != PP_OK) {
        ppi_background_thread_stop(job);
        ppi_job_cut_off(job);
    }
    return status;
}

static pp_status exchange_then_register(struct ppi_job *job, const struct ppi_identity *identity)
{
    /* Step 2: the address exchange. */
    const pp_status status = ppi_exchange_addresses(job, job->bootstrap, identity);
    if (status != PP_OK)
        return status;
    ppi_heap_prefer_node(&job->heap, ppi_rails_node(job));
    start_monitoring(job);
    /* Step 3: the registration barrier. */
    return ppi_job_start(job, identity->rank, identity->size);
}

static void begin(pp_port *port)
{
    port->job->start_interrupt = ppi_interrupt_watch(&port->interrupts);
    ppi_deadlines_heed(port->job->start_interrupt);
    ppi_pprun_note_start(NULL);
    ppi_stdio_reserve();
}

static pp_status end(pp_status status)
{
    ppi_stdio_release();
    ppi_deadlines_heed((struct ppi_interrupt){0});
    return status;
}

/* The waits of start-up take an interrupt for a timeout, and word their errors so. */
static pp_status name_interrupt(pp_status status)
{
    return ppi_thread_is_interrupted() ? ppi_fail(PP_ERR_CANCELED, "pp_start was interrupted")
                                       : status;
}

static pp_status fail_to_start(pp_status status)
{
    struct ppi_line state = {0};
    ppi_line_add(&state, "could not start: %s", pp_last_error());
    ppi_pprun_note_state(state.text);
    return status;
}

/* Does everything after step 1. `joined` is the status of that step. */
static pp_status start(struct ppi_job *job, pp_status joined, struct ppi_bootstrap *bootstrap,
                       const struct ppi_identity *identity)
{
    job->phase = PPI_FAILED;
    if (joined != PP_OK)
        return fail_to_start(name_interrupt(joined));
    job->bootstrap = bootstrap;
    job->note_loss = ppi_bootstrap_note_loss;
    job->suspect = ppi_bootstrap_suspect;
    job->expel = ppi_bootstrap_expel;
    job->note_leaving = ppi_bootstrap_note_leaving;
    job->log.rank = identity->rank;
    pp_status status = ppi_losses_open(job, identity->size, identity->lost_ranks);
    if (status == PP_OK && job->trace_file)
        status = begin_trace(job, identity);
    if (status == PP_OK)
        status = exchange_then_register(job, identity);
    if (status == PP_OK)
        status = start_threads(job);
    if (status == PP_OK)
        return PP_OK;
    status = name_interrupt(status);
    ppi_bootstrap_give_up(bootstrap, pp_last_error());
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
    begin(port);
    status = ppi_bootstrap_join(&job->settings, &job->log, &bootstrap, &identity);
    return end(start(job, status, bootstrap, &identity));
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
    begin(port);
    status = ppi_bootstrap_adopt(&job->settings, &job->log, rank, size, exchange, user, &bootstrap,
                                 &identity);
    return end(start(job, status, bootstrap, &identity));
}
