/* A host is down if none of its addresses answers for peer_timeout, while some other host does
 * answer. If no other host answers, this host is the one that is isolated. It must then not report
 * any other host as down when it returns. */
#include "bootstrap/membership/outage.h"

#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/neighbours.h"

/* When two hosts cannot reach each other, the host with the higher number waits this much longer.
 * The other host's verdict then spreads first, and only one of the two is lost. */
#define TIE_BREAK_DELAY (500 * PPI_MILLISECOND)

static bool is_silent(const struct ppi_detector *detector, const struct ppi_neighbour *neighbour)
{
    return neighbour->lifeline->state == PPI_LIFELINE_CONNECTING &&
           ppi_is_remote_rank(detector, neighbour->rank);
}

bool ppi_is_in_outage(const struct ppi_detector *detector, const struct ppi_neighbour *neighbour)
{
    /* An attempt that fails for this process's lack of descriptors counts as contact. */
    return is_silent(detector, neighbour) &&
           detector->now >= neighbour->lifeline->last_contact + PPI_ACK_TIMEOUT;
}

static bool answers_from_another_host(const struct ppi_detector *detector,
                                      const struct ppi_neighbour *neighbour)
{
    return ppi_lifeline_is_connected(neighbour->lifeline) &&
           ppi_is_remote_rank(detector, neighbour->rank);
}

/* Since when this rank has been connected to some other host, or PPI_NEVER. */
static uint64_t online_since(const struct ppi_detector *detector)
{
    uint64_t since = PPI_NEVER;
    PPI_EACH_NEIGHBOUR (each, detector)
        if (answers_from_another_host(detector, each))
            since = ppi_min(since, each->connected_since);
    return since;
}

bool ppi_host_answers(const struct ppi_detector *detector, int rank)
{
    PPI_EACH_NEIGHBOUR (each, detector)
        if (answers_from_another_host(detector, each) && ppi_share_host(detector, each->rank, rank))
            return true;
    return false;
}

/* A lifeline to a third host shows that this host is online only after keepalive has had time to
 * break that lifeline. That wait also lets a host that has just come back reach the silent host. */
static bool has_timed_out(const struct ppi_detector *detector,
                          const struct ppi_neighbour *neighbour, uint64_t online)
{
    const uint64_t silent = neighbour->lifeline->last_contact;
    const bool waits_longer =
        ppi_host_of(detector, detector->config.rank) > ppi_host_of(detector, neighbour->rank);
    const uint64_t timeout = detector->config.peer_timeout + (waits_longer ? TIE_BREAK_DELAY : 0);
    return online != PPI_NEVER && detector->now >= silent + timeout &&
           detector->now >= ppi_max(online, silent) + 2 * detector->keepalive + PPI_ACK_TIMEOUT;
}

bool ppi_outages_check(struct ppi_detector *detector)
{
    const uint64_t online = online_since(detector);
    bool any_silent = false, any_in_outage = false;
    PPI_EACH_NEIGHBOUR (each, detector) {
        if (!is_silent(detector, each))
            continue;
        any_silent = true;
        any_in_outage |= ppi_is_in_outage(detector, each);
        if (!has_timed_out(detector, each, online))
            continue;
        /* A firewall may allow connections in one direction only. So if the host answers on another
         * lifeline, and the tree does not need this lifeline, the host is not lost. Silence is also
         * to be expected from a rank behind NAT. */
        if (each->is_tree_edge || (!ppi_host_answers(detector, each->rank) &&
                                   !detector->config.contacts->by_rank[each->rank].is_behind_nat))
            ppi_declare_lost(detector, each->rank, PPI_LOSS_HOST_DOWN);
        else if (detector->is_disputed[each->rank])
            ppi_declare_lost(detector, each->rank, PPI_LOSS_EXPELLED);
        else
            ppi_neighbour_remove(each);
    }
    if (!any_in_outage || online != PPI_NEVER) {
        detector->isolated_since = 0;
    } else if (!detector->isolated_since) {
        detector->isolated_since = detector->now;
        ppi_neighbours_probe_hosts(detector);
    } else if (detector->now >= detector->isolated_since + detector->config.peer_timeout) {
        ppi_declare_lost(detector, detector->config.rank, PPI_LOSS_WE_ARE_ISOLATED);
    }
    return any_silent;
}
