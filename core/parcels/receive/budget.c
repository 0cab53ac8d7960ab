/* Decides when a rendezvous may begin, so that a lane's buffers stay within `receive_budget`.
 *
 * Memory that a sender may still write cannot be taken back. So if all peers that hold budget have
 * stopped sending, they keep their share but are suspended: they get no more until their transfers
 * finish. The other peers' parcels are then admitted one at a time, even beyond the budget. */
#include "core/parcels/receive/budget.h"

#include "base/units.h"
#include "core/parcels/receive/keep.h"

/* The transfers count as stopped after IDLE_CHECKS checks in a row at which nothing has moved. Each
 * check follows a poll, so a lane that was not making progress itself does not blame its peers. */
enum { IDLE_CHECKS = 4, MOST_DOUBLINGS = 16 };
#define CHECK_INTERVAL (50 * PPI_MILLISECOND)

static void schedule_oldest(pp_port *lane)
{
    struct ppi_list *oldest = ppi_list_first(&lane->budget.waiting);
    if (oldest)
        ppi_peer_schedule(PPI_OWNER(oldest, struct ppi_peer, budget_use.waiting_node));
}

static void suspend_holders(pp_port *lane)
{
    PPI_EACH_PEER (peer, lane) {
        if (peer->budget_use.under_way > 0 && !peer->budget_use.is_suspended) {
            peer->budget_use.is_suspended = true;
            lane->budget.suspended_peers++;
        }
    }
    lane->budget.under_way = 0;
    schedule_oldest(lane);
}

static void check_for_stopped_senders(pp_port *lane, struct ppi_timer *timer)
{
    struct ppi_budget *budget = &lane->budget;
    if (ppi_list_is_empty(&budget->waiting))
        return;
    /* The further the budget is exceeded, the longer the wait before the next suspension. Senders
     * that are only slow, or computing, thus cannot exceed the budget by much, however many they
     * are. */
    uint64_t doublings = ppi_min(budget->suspended_peers, budget->used / lane->job->receive_budget);
    if (++budget->idle_checks > (uint64_t)IDLE_CHECKS << ppi_min(doublings, MOST_DOUBLINGS))
        suspend_holders(lane);
    ppi_timer_set(&lane->timers, timer, ppi_now(lane) + CHECK_INTERVAL);
}

void ppi_budget_init(struct ppi_budget *budget)
{
    ppi_list_init(&budget->waiting);
    ppi_timer_init(&budget->timer, check_for_stopped_senders);
}

static void join_queue(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    struct ppi_budget *budget = &lane->budget;
    peer->budget_use.is_waiting = true;
    ppi_list_add_once(&budget->waiting, &peer->budget_use.waiting_node);
    if (!ppi_timer_is_set(&budget->timer))
        ppi_timer_set(&lane->timers, &budget->timer, ppi_now(lane) + CHECK_INTERVAL);
}

static void leave_queue(struct ppi_peer *peer)
{
    if (!ppi_is_listed(&peer->budget_use.waiting_node))
        return;
    ppi_list_remove(&peer->budget_use.waiting_node);
    schedule_oldest(peer->lane);
}

void ppi_budget_end_advance(struct ppi_peer *peer)
{
    if (!ppi_budget_is_awaited(peer))
        leave_queue(peer);
}

/* Adjusts the bytes that are charged and not parked. `change` wraps around for a decrease. */
static void add_under_way(struct ppi_peer *peer, uint64_t change)
{
    struct ppi_budget *budget = &peer->lane->budget;
    peer->budget_use.under_way += change;
    budget->idle_checks = 0;
    if (!peer->budget_use.is_suspended) {
        budget->under_way += change;
    } else if (peer->budget_use.under_way == 0) {
        peer->budget_use.is_suspended = false;
        budget->suspended_peers--;
        ppi_peer_schedule(peer);
    }
}

bool ppi_budget_admit(struct ppi_arrival *arrival)
{
    /* The packed payload and the chunks are admitted together. A parcel that held memory for one
     * while it waited for the other could deadlock with the parcels behind it. Placed chunks are in
     * the program's memory, and cost nothing. */
    const struct ppi_announcement *announced = &arrival->announced;
    uint64_t charge = (announced->packed_address ? ppi_pool_rounded(announced->packed_size) : 0) +
                      (arrival->placer ? 0 : ppi_pool_rounded(announced->landing_size));
    if (charge == 0)
        return true;
    struct ppi_peer *peer = arrival->peer;
    if (peer->budget_use.is_suspended)
        return false;

    struct ppi_budget *budget = &peer->lane->budget;
    bool has_turn = ppi_list_is_empty(&budget->waiting) ||
                    budget->waiting.next == &peer->budget_use.waiting_node;
    bool fits = budget->under_way == 0 || budget->used + charge <= peer->lane->job->receive_budget;
    if (!has_turn || !fits) {
        join_queue(peer);
        return false;
    }
    assert(arrival->charge == 0);
    arrival->charge = charge;
    budget->used += charge;
    add_under_way(peer, charge);
    leave_queue(peer);
    return true;
}

void ppi_budget_park(struct ppi_arrival *arrival, bool is_parked)
{
    if (arrival->is_parked == is_parked)
        return;
    arrival->is_parked = is_parked;
    if (arrival->charge > 0)
        add_under_way(arrival->peer, is_parked ? -arrival->charge : arrival->charge);
    schedule_oldest(arrival->peer->lane);
}

void ppi_budget_release(struct ppi_arrival *arrival)
{
    ppi_budget_park(arrival, false);
    if (arrival->charge == 0)
        return;
    pp_port *lane = arrival->peer->lane;
    add_under_way(arrival->peer, -arrival->charge);
    assert(lane->budget.used >= arrival->charge);
    lane->budget.used -= arrival->charge;
    arrival->charge = 0;
    schedule_oldest(lane);
}

void *ppi_budget_take(pp_port *lane, uint64_t size)
{
    uint64_t budget = lane->job->receive_budget;
    ppi_kept_recycle(lane);
    return ppi_pool_take_within(&lane->pool, size, budget - ppi_min(budget, lane->budget.used));
}
