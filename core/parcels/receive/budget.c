/* Admits rendezvous against `receive_budget`.
 *
 * Memory that a sender may still write cannot be taken back. So when all that hold the budget have
 * stopped, they keep their share, and the others' parcels pass one at a time beyond it. */
#include "core/parcels/receive/budget.h"

#include "base/units.h"

/* A standstill is this many looks in a row at which nothing has moved. Each follows a poll, so that
 * a lane that was away itself does not blame its peers. */
enum { QUIET_LOOKS = 4, MOST_DOUBLINGS = 16 };
#define LOOK_INTERVAL (50 * PPI_MILLISECOND)

static void attend_oldest(pp_port *lane)
{
    struct ppi_list *oldest = ppi_list_first(&lane->budget.starved);
    if (oldest)
        ppi_peer_schedule(PPI_OWNER(oldest, struct ppi_peer, budget_use.starved_node));
}

static void set_holders_aside(pp_port *lane)
{
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        if (peer->budget_use.under_way > 0 && !peer->budget_use.is_set_aside) {
            peer->budget_use.is_set_aside = true;
            lane->budget.peers_set_aside++;
        }
    }
    lane->budget.under_way = 0;
    attend_oldest(lane);
}

static void look_for_standstill(pp_port *lane, struct ppi_timer *timer)
{
    struct ppi_budget *budget = &lane->budget;
    if (ppi_list_is_empty(&budget->starved))
        return;
    /* The further past its bound the budget is, the longer the next wait. So many senders that are
     * only slow, or computing, cannot take it far. */
    uint64_t doublings = ppi_min(budget->peers_set_aside, budget->used / lane->job->receive_budget);
    if (++budget->quiet_looks > (uint64_t)QUIET_LOOKS << ppi_min(doublings, MOST_DOUBLINGS))
        set_holders_aside(lane);
    ppi_timer_set(&lane->timers, timer, ppi_now(lane) + LOOK_INTERVAL);
}

void ppi_budget_init(struct ppi_budget *budget)
{
    ppi_list_init(&budget->starved);
    ppi_timer_init(&budget->timer, look_for_standstill);
}

static void starve(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    struct ppi_budget *budget = &lane->budget;
    peer->budget_use.is_waiting = true;
    if (!ppi_is_listed(&peer->budget_use.starved_node))
        ppi_list_append(&budget->starved, &peer->budget_use.starved_node);
    if (!ppi_timer_is_set(&budget->timer))
        ppi_timer_set(&lane->timers, &budget->timer, ppi_now(lane) + LOOK_INTERVAL);
}

static void leave_queue(struct ppi_peer *peer)
{
    if (!ppi_is_listed(&peer->budget_use.starved_node))
        return;
    ppi_list_remove(&peer->budget_use.starved_node);
    attend_oldest(peer->lane);
}

void ppi_budget_end_advance(struct ppi_peer *peer)
{
    if (!ppi_budget_is_awaited(peer))
        leave_queue(peer);
}

/* `change` wraps around for less. */
static void add_under_way(struct ppi_peer *peer, uint64_t change)
{
    struct ppi_budget *budget = &peer->lane->budget;
    peer->budget_use.under_way += change;
    budget->quiet_looks = 0;
    if (!peer->budget_use.is_set_aside) {
        budget->under_way += change;
    } else if (peer->budget_use.under_way == 0) {
        peer->budget_use.is_set_aside = false;
        budget->peers_set_aside--;
        ppi_peer_schedule(peer);
    }
}

bool ppi_budget_admit(struct ppi_arrival *arrival)
{
    /* The head and the chunks are admitted together: a parcel that held one while it waited for
     * the other could deadlock with the parcels behind it. Placed chunks are the program's. */
    const struct ppi_announcement *announced = &arrival->announced;
    uint64_t charge = (announced->packed_address ? ppi_pool_rounded(announced->packed_size) : 0) +
                      (arrival->placer ? 0 : ppi_pool_rounded(announced->landing_size));
    if (charge == 0)
        return true;
    struct ppi_peer *peer = arrival->peer;
    if (peer->budget_use.is_set_aside)
        return false;

    struct ppi_budget *budget = &peer->lane->budget;
    bool has_turn = ppi_list_is_empty(&budget->starved) ||
                    budget->starved.next == &peer->budget_use.starved_node;
    bool fits = budget->under_way == 0 || budget->used + charge <= peer->lane->job->receive_budget;
    if (!has_turn || !fits) {
        starve(peer);
        return false;
    }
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
    attend_oldest(arrival->peer->lane);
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
    attend_oldest(lane);
}

void *ppi_budget_take(pp_port *lane, uint64_t size)
{
    uint64_t budget = lane->job->receive_budget;
    return ppi_pool_take_within(&lane->pool, size, budget - ppi_min(budget, lane->budget.used));
}
