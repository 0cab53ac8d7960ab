/* Counts a pair's links that stall at their first large packet. An outage can stall one link in the
 * same way, but it also makes the next attempt to connect fail, which resets the count. */
#include "core/link/routes/black_hole.h"

#include "base/error.h"
#include "base/units.h"
#include "core/link/peer_loss.h"
#include "core/state/peer_routes.h"

enum { STALLS_OF_A_BLACK_HOLE = 2 };
/* How long stalls count. After that the pair is tried again, in case the network was repaired. */
#define STALL_MEMORY (60 * PPI_SECOND)

#define MTU_ADVICE "check that every switch and router on the path allows the hosts' MTU"

static bool has_recent_stalls(const struct ppi_pair *pair, unsigned least)
{
    return pair->stalls >= least &&
           ppi_now(pair->routes->peer->lane) < pair->last_stall + STALL_MEMORY;
}

static bool is_black_hole(const struct ppi_pair *pair)
{
    return has_recent_stalls(pair, STALLS_OF_A_BLACK_HOLE);
}

static bool has_link_elsewhere(const struct ppi_pair *pair)
{
    PPI_EACH_ROUTE (route, pair->routes->peer)
        if (ppi_route_is_ready(route) && route->pair != pair && !is_black_hole(route->pair))
            return true;
    return false;
}

bool ppi_pair_is_avoided(const struct ppi_pair *pair)
{
    return is_black_hole(pair) && has_link_elsewhere(pair);
}

void ppi_black_hole_note_stall(struct ppi_route *route, enum ppi_link_status status)
{
    struct ppi_pair *pair = route->pair;
    struct ppi_peer *peer = route->peer;
    const struct ppi_job *job = peer->lane->job;
    const uint64_t now = ppi_now(peer->lane);
    if (status != PPI_FIRST_BULK_UNACKED || !has_recent_stalls(pair, 1))
        pair->stalls = 0;
    if (status != PPI_FIRST_BULK_UNACKED)
        return;
    if (pair->stalls++ == 0)
        pair->first_stall = now;
    pair->last_stall = now;

    if (ppi_pair_is_avoided(pair)) {
        ppi_log(&job->log, PP_LOG_WARN,
                "%s is not used for %s %d, because small packets reach %s and large packets do "
                "not; " MTU_ADVICE,
                pair->ours->name, ppi_peer_noun(peer), peer->rank, route->link->destination);
    } else if (is_black_hole(pair) && now >= pair->first_stall + job->settings.peer_timeout) {
        struct ppi_error error;
        ppi_error_set(
            &error,
            "small packets reach it at %s, but no large packet has arrived for %s; " MTU_ADVICE,
            route->link->destination, ppi_time_text(job->settings.peer_timeout).text);
        ppi_peer_lose(peer, PP_ERR_PEER_LOST, error.text);
    }
}
