/* pp_revoke and pp_withdraw.
 *
 * The lane that revokes does the work for all lanes, by visiting each that has met the region: the
 * program need not be making progress on the others. */
#include "core/memory/revoke.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "core/memory/importer.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/lock.h"

#define RETRY PPI_MILLISECOND
/* A sweep looks at every revocation once, and at BATCH of them in one pass. Unless a guest answers,
 * the next sweep follows after RETRY for every REVOCATIONS_A_RETRY, so waiting costs little. */
enum { BATCH = 128, REVOCATIONS_A_RETRY = 1024 };

struct revocation {
    struct ppi_list node;
    struct ppi_region *region;
    pp_done done;
};

static void close_view(struct ppi_view *view, uint64_t now)
{
    if (!view->is_closing) {
        view->is_closing = true;
        view->open_to_signals = 0;
        view->closing_since = now;
        ppi_importers_revoke(view);
    }
    if (ppi_importers_have_left(view, now))
        ppi_view_free(view);
}

static bool close_views(pp_port *lane, struct ppi_region *region, uint64_t now)
{
    PPI_EACH (struct ppi_list, node, &region->views) {
        struct ppi_view *view = PPI_OWNER(node, struct ppi_view, region_node);
        pp_port *host = view->lane;
        if (host == lane) {
            close_view(view, now);
        } else if (ppi_try_lock_between_rounds(host)) {
            close_view(view, now);
            ppi_unlock(host);
        }
    }
    return ppi_list_is_empty(&region->views);
}

/* Moves the revocations that have ended to `over`, and the others to the back. */
static void sweep_batch(pp_port *lane, uint64_t now, struct ppi_list *over)
{
    struct ppi_lane_memory *memory = &lane->memory;
    if (memory->unswept == 0) {
        memory->unswept = memory->revocation_count;
        memory->is_sweep_due = false;
    }
    for (int i = 0; i < BATCH && memory->unswept > 0; i++) {
        struct revocation *revocation = ppi_list_first(&memory->revocations);
        const struct ppi_block *block = revocation->region->block;
        const bool is_over = close_views(lane, revocation->region, now);
        ppi_list_move(is_over ? over : &memory->revocations, &revocation->node);
        memory->unswept--;
        memory->revocation_count -= is_over;
        /* Giving a block's pages back may take as long as all the rest. */
        if (is_over && block && block->is_freed)
            return;
    }
}

static void sweep_in_next_pass(pp_port *lane)
{
    ppi_timer_set(&lane->timers, &lane->memory.revoking, 0);
    lane->timers_due = true;
}

static void follow_revocations(pp_port *lane, struct ppi_timer *timer)
{
    const struct ppi_lane_memory *memory = &lane->memory;
    const uint64_t now = ppi_now(lane);
    struct ppi_list over;
    ppi_list_init(&over);
    sweep_batch(lane, now, &over);
    const uint64_t count = memory->revocation_count;
    if (count > 0 && (memory->unswept > 0 || memory->is_sweep_due))
        sweep_in_next_pass(lane);
    else if (count > 0)
        ppi_timer_set(&lane->timers, timer, now + RETRY * (1 + count / REVOCATIONS_A_RETRY));

    for (struct revocation *revocation; (revocation = ppi_list_pop(&over));) {
        const pp_done done = revocation->done;
        ppi_region_free(lane->job, revocation->region);
        free(revocation);
        if (done.call) {
            ppi_begin_callback(lane);
            done.call(lane, PP_OK, done.user);
            ppi_end_callback(lane);
            lane->events++;
        }
    }
}

void ppi_lane_memory_init(pp_port *lane)
{
    ppi_list_init(&lane->memory.copying);
    ppi_list_init(&lane->memory.revocations);
    ppi_timer_init(&lane->memory.revoking, follow_revocations);
}

void ppi_revocations_schedule(pp_port *lane)
{
    if (ppi_list_is_empty(&lane->memory.revocations))
        return;
    lane->memory.is_sweep_due = true;
    sweep_in_next_pass(lane);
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
        ppi_result_block(&result, port, (struct ppi_wait_reason){"pp_withdraw", NULL});
    return ppi_unlock_with(port, status);
}
