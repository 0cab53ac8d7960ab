/* pp_progress. Its cost depends on the peers that have work, never on how many there are. */
#include "core/progress.h"

#include "core/burst.h"
#include "core/completion.h"
#include "core/fetch.h"
#include "core/receive.h"
#include "core/route.h"

enum { BATCH = 32, IDLE_PASSES_A_LOOK = 1024 };

/* What tending a peer stirs up is left for the next round, so that a pass always ends. */
static bool tend(struct ppi_list *peers)
{
    if (ppi_list_is_empty(peers))
        return false;
    struct ppi_list due;
    ppi_list_init(&due);
    ppi_list_splice(&due, peers);
    for (struct ppi_list *node; (node = ppi_list_pop(&due));)
        ppi_peer_tend(PPI_OWNER(node, struct ppi_peer, work_node));
    return true;
}

static void act_on(pp_port *lane, const struct ppi_event *event)
{
    if (event->kind == PPI_EVENT_FRAME) {
        ppi_receive(lane, event->frame, event->size_or_tag);
    } else if (event->kind == PPI_EVENT_LANDED) {
        ppi_fetch_take_landed(lane, event->size_or_tag);
    } else {
        lane->operations--;
        event->operation->finish(event->operation, event->kind == PPI_EVENT_DONE);
    }
}

static bool poll_rails(pp_port *lane)
{
    bool any = false;
    for (int i = 0; i < lane->job->rail_count; i++) {
        struct ppi_rail *rail = lane->rails[i];
        if (!rail || !rail->in_use)
            continue;
        struct ppi_event events[BATCH];
        int count = rail->ops->poll(rail, events, BATCH);
        if (count == 0)
            continue;
        for (int k = 0; k < count; k++)
            act_on(lane, &events[k]);
        rail->ops->release(rail);
        any = true;
    }
    return any;
}

/* Asking about links costs system calls. So ask when there is reason to, once a tick for a program
 * that is busy or seldom here, and more often for one that has nothing else to do. */
static bool is_time_to_look(pp_port *lane)
{
    uint64_t tick = lane->waiter->ops->tick();
    lane->idle_passes++;
    if (PPI_LIKELY(!lane->changes_due && tick == lane->last_tick &&
                   lane->idle_passes < IDLE_PASSES_A_LOOK))
        return false;
    lane->changes_due = false;
    lane->last_tick = tick;
    lane->idle_passes = 0;
    return true;
}

bool ppi_pass(pp_port *lane)
{
    pp_port **running = &ppi_running_lane;
    *running = lane;
    lane->events = 0;
    lane->burst++;

    /* First, so that a burst does not wait for handlers. */
    bool is_busy = tend(&lane->attention);
    /* Before polling, so that nothing stands between a frame and the return to the program. */
    if (is_time_to_look(lane))
        is_busy |= ppi_routes_follow_changes(lane);
    tend(&lane->stalled);
    is_busy |= poll_rails(lane);
    if (!ppi_list_is_empty(&lane->completions)) {
        ppi_completions_run(lane);
        is_busy = true;
    }
    is_busy |= tend(&lane->attention);

    if (is_busy)
        lane->idle_passes = 0;
    lane->burst++;
    *running = NULL;
    return is_busy;
}

void ppi_flush_bursts(pp_port *lane)
{
    PPI_EACH (struct ppi_list, node, &lane->attention)
        ppi_burst_flush(PPI_OWNER(node, struct ppi_peer, work_node));
    lane->burst++;
}

int pp_progress(pp_port *port)
{
    if (!port || !port->reachable || ppi_running_lane)
        return 0;
    ppi_pass(port);
    return port->events;
}
