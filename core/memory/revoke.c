/* pp_revoke and pp_withdraw.
 *
 * The revoking lane does the work for all lanes, because the program need not be making progress on
 * the others. It briefly locks each lane that has a view of the region. */
#include "core/memory/revoke.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "core/memory/importer.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/lock.h"

#define RETRY PPI_MILLISECOND
/* A sweep visits every revocation once, and BATCH of them in each progress round. Unless an
 * importer answers, the pause before the next sweep is RETRY for every REVOCATIONS_PER_RETRY
 * revocations, so that waiting costs little. */
enum { BATCH = 128, REVOCATIONS_PER_RETRY = 1024 };

struct revocation {
    struct ppi_list node;
    struct ppi_region *region;
    pp_done done;
};

static void close_view(struct ppi_view *view, uint64_t now)
{
    ppi_assert_locked(view->lane);
    if (!view->is_closing) {
        view->is_closing = true;
        view->signal_limit = 0;
        view->closing_since = now;
        ppi_importers_revoke(view);
    }
    if (ppi_importers_have_left(view, now))
        ppi_view_free(view);
}

static bool close_views(pp_port *lane, struct ppi_region *region, uint64_t now)
{
    PPI_EACH_BY (struct ppi_view, view, &region->views, region_node) {
        pp_port *view_lane = view->lane;
        if (view_lane == lane) {
            close_view(view, now);
        } else if (ppi_try_lock_between_rounds(view_lane)) {
            close_view(view, now);
            ppi_unlock(view_lane);
        }
    }
    return ppi_list_is_empty(&region->views);
}

/* Moves the revocations that have finished to `finished`, and the others to the back of the
 * list. */
static void sweep_batch(pp_port *lane, uint64_t now, struct ppi_list *finished)
{
    struct ppi_lane_memory *memory = &lane->memory;
    if (memory->unswept == 0) {
        memory->unswept = memory->revocation_count;
        memory->is_sweep_due = false;
    }
    for (int i = 0; i < BATCH && memory->unswept > 0; i++) {
        struct revocation *revocation = ppi_list_first(&memory->revocations);
        const struct ppi_block *block = revocation->region->block;
        const bool is_finished = close_views(lane, revocation->region, now);
        ppi_list_move(is_finished ? finished : &memory->revocations, &revocation->node);
        memory->unswept--;
        memory->revocation_count -= is_finished;
        /* Returning a block's pages to the system may take as long as a whole batch. */
        if (is_finished && block && block->is_freed)
            return;
    }
}

static void sweep_in_next_round(pp_port *lane)
{
    ppi_timer_set(&lane->timers, &lane->memory.sweep_timer, 0);
    lane->timers_due = true;
}

static void run_sweep(pp_port *lane, struct ppi_timer *timer)
{
    const struct ppi_lane_memory *memory = &lane->memory;
    const uint64_t now = ppi_now(lane);
    struct ppi_list finished;
    ppi_list_init(&finished);
    sweep_batch(lane, now, &finished);
    const uint64_t count = memory->revocation_count;
    if (count > 0 && (memory->unswept > 0 || memory->is_sweep_due))
        sweep_in_next_round(lane);
    else if (count > 0)
        ppi_timer_set(&lane->timers, timer, now + RETRY * (1 + count / REVOCATIONS_PER_RETRY));

    for (struct revocation *revocation; (revocation = ppi_list_pop(&finished));) {
        const pp_done done = revocation->done;
        ppi_region_free(lane->job, revocation->region);
        free(revocation);
        if (done.call)
            ppi_run_done(lane, done, PP_OK);
    }
}

void ppi_lane_memory_init(pp_port *lane)
{
    PPI_INIT_LISTS(&lane->memory.copying, &lane->memory.revocations);
    ppi_timer_init(&lane->memory.sweep_timer, run_sweep);
}

void ppi_revocations_schedule(pp_port *lane)
{
    if (ppi_list_is_empty(&lane->memory.revocations))
        return;
    lane->memory.is_sweep_due = true;
    sweep_in_next_round(lane);
}

static pp_status begin(pp_port *lane, const pp_remote *remote, pp_done done, const char *caller)
{
    struct ppi_remote fields;
    if (!remote)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: the pp_remote is NULL", caller);
    if (!ppi_remote_read(remote, &fields))
        return ppi_fail(PP_ERR_ACCESS, "%s: the pp_remote is damaged, or not from pp_expose",
                        caller);
    struct revocation *revocation = malloc(sizeof *revocation);
    if (!revocation)
        return ppi_out_of_memory("a revocation");
    *revocation =
        (struct revocation){.region = ppi_region_take(lane->job, fields.region), .done = done};
    if (!revocation->region) {
        free(revocation);
        return ppi_fail(PP_ERR_ACCESS,
                        "%s: this port has no such region; it was revoked already, or another "
                        "rank or job exposed it",
                        caller);
    }
    ppi_list_append(&lane->memory.revocations, &revocation->node);
    lane->memory.revocation_count++;
    ppi_revocations_schedule(lane);
    return PP_OK;
}

pp_status pp_revoke(pp_port *port, const pp_remote *remote, pp_done done)
{
    pp_status status = ppi_require_phase(port, PPI_RUNNING, "pp_revoke");
    if (status != PP_OK)
        return status;
    ppi_lock(port);
    return ppi_unlock_with(port, begin(port, remote, done, "pp_revoke"));
}

pp_status pp_withdraw(pp_port *port, const pp_remote *remote)
{
    struct ppi_result result = {0};
    pp_status status = ppi_require_may_block(port, "pp_withdraw");
    if (status != PP_OK)
        return status;
    ppi_lock(port);
    status = begin(port, remote, ppi_result_done(&result), "pp_withdraw");
    if (status == PP_OK)
        ppi_block(port, (struct ppi_wait_reason){"pp_withdraw", NULL}, ppi_result_is_known,
                  &result);
    return ppi_unlock_with(port, status);
}
