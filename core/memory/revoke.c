/* pp_revoke and pp_withdraw.
 *
 * The lane that revokes does the work for all lanes, by visiting each that has met the region: the
 * program need not be making progress on the others. */
#include "core/memory/revoke.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/units.h"
#include "core/memory/guest.h"
#include "core/parcels/completion.h"
#include "core/threads/lock.h"

/* How long a guest has to answer. Closing its links loses nothing, but costs a new connect. */
#define GRACE (200 * PPI_MILLISECOND)
#define RETRY PPI_MILLISECOND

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
        ppi_guests_dismiss(view);
    }
    if (ppi_guests_have_left(view, now - view->closing_since >= GRACE))
        ppi_view_free(view);
}

static bool close_views(pp_port *lane, struct ppi_region *region, uint64_t now)
{
    PPI_EACH (struct ppi_list, node, &region->views) {
        struct ppi_view *view = PPI_OWNER(node, struct ppi_view, region_node);
        pp_port *host = view->lane;
        if (host == lane) {
            close_view(view, now);
        } else if (ppi_try_visit(host)) {
            close_view(view, now);
            ppi_end_visit(host);
        }
    }
    return ppi_list_is_empty(&region->views);
}

static void follow_revocations(pp_port *lane, struct ppi_timer *timer)
{
    const uint64_t now = ppi_now(lane);
    struct ppi_list over;
    ppi_list_init(&over);
    PPI_EACH (struct revocation, revocation, &lane->memory.revocations)
        if (close_views(lane, revocation->region, now))
            ppi_list_move(&over, &revocation->node);
    if (!ppi_list_is_empty(&lane->memory.revocations))
        ppi_timer_set(lane, timer, now + RETRY);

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

void ppi_revocations_init(pp_port *lane)
{
    ppi_list_init(&lane->memory.revocations);
    ppi_timer_init(&lane->memory.revoking, follow_revocations);
}

void ppi_revocations_hurry(pp_port *lane)
{
    if (ppi_list_is_empty(&lane->memory.revocations))
        return;
    ppi_timer_set(lane, &lane->memory.revoking, 0);
    lane->timers_due = true;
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
    ppi_revocations_hurry(lane);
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
        ppi_result_block(&result, port, (struct ppi_cause){"pp_withdraw", NULL});
    return ppi_unlock_with(port, status);
}
