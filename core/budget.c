/* Admits rendezvous against `receive_budget`. */
#include "core/budget.h"

static void attend_oldest(pp_port *lane)
{
    struct ppi_list *oldest = ppi_list_first(&lane->starved);
    if (oldest)
        ppi_peer_attend(PPI_OWNER(oldest, struct ppi_peer, starved_node));
}

void ppi_budget_withdraw(struct ppi_peer *peer)
{
    if (!ppi_is_listed(&peer->starved_node))
        return;
    ppi_list_remove(&peer->starved_node);
    attend_oldest(peer->lane);
}

bool ppi_budget_admit(struct ppi_arrival *arrival)
{
    /* The head and the chunks are admitted together: a parcel that held one while it waited for
     * the other could deadlock with the parcels behind it. Placed chunks are the program's. */
    const struct ppi_announcement *announced = &arrival->announced;
    uint64_t charge = (announced->head_address ? ppi_pool_rounded(announced->head_size) : 0) +
                      (arrival->placer ? 0 : ppi_pool_rounded(announced->landing_size));
    if (charge == 0)
        return true;

    struct ppi_peer *peer = arrival->peer;
    pp_port *lane = peer->lane;
    bool has_turn = ppi_list_is_empty(&lane->starved) || lane->starved.next == &peer->starved_node;
    bool fits = lane->budget_used == lane->budget_deferred ||
                lane->budget_used + charge <= lane->job->receive_budget;
    if (!has_turn || !fits) {
        peer->wants_budget = true;
        if (!ppi_is_listed(&peer->starved_node))
            ppi_list_append(&lane->starved, &peer->starved_node);
        return false;
    }
    arrival->charge = charge;
    lane->budget_used += charge;
    ppi_budget_withdraw(peer);
    return true;
}

void ppi_budget_defer(struct ppi_arrival *arrival, bool is_deferred)
{
    if (arrival->is_deferred == is_deferred)
        return;
    pp_port *lane = arrival->peer->lane;
    arrival->is_deferred = is_deferred;
    lane->budget_deferred += is_deferred ? arrival->charge : -arrival->charge;
    attend_oldest(lane);
}

void ppi_budget_release(struct ppi_arrival *arrival)
{
    ppi_budget_defer(arrival, false);
    if (arrival->charge == 0)
        return;
    pp_port *lane = arrival->peer->lane;
    lane->budget_used -= arrival->charge;
    arrival->charge = 0;
    attend_oldest(lane);
}

void *ppi_budget_take(pp_port *lane, uint64_t size)
{
    uint64_t budget = lane->job->receive_budget;
    return ppi_pool_take_within(&lane->pool, size, budget - ppi_min(budget, lane->budget_used));
}
