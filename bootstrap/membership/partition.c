/* A lifeline is the TCP connection to a neighbour. TCP keepalive breaks every lifeline across a
 * partition before any host is declared lost. So a neighbour whose lifeline has been up for a while
 * is on this rank's side, and its claims are believed.
 *
 * Claims on a new lifeline are held for a second, while this rank connects to the hosts that they
 * name. If such a host answers, and no trusted neighbour has confirmed its loss, the sender of the
 * claims was on the other side. The sender's host is then the one that is declared lost. */
#include "bootstrap/membership/partition.h"

#include <stdlib.h>

#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/neighbours.h"
#include "bootstrap/membership/outage.h"

/* The age at which a lifeline is trusted. After a partition, connections come back up to this
 * far apart, because ARP retries only once a second. */
#define TRUSTED_AGE (2 * PPI_SECOND)
#define HOLD_TIME PPI_SECOND

bool ppi_claim_add(const struct ppi_detector *detector, struct ppi_neighbour *sender,
                   struct ppi_loss_notice claim)
{
    const size_t count = sender->claim_count;
    /* One claim for each host is enough, and the claims about one host's ranks come in a row. */
    if (ppi_is_declared_lost(detector, (int)claim.rank) ||
        (count > 0 && ppi_host_of(detector, (int)sender->claims[count - 1].rank) ==
                          ppi_host_of(detector, (int)claim.rank)))
        return true;
    if (!ppi_array_make_room(&sender->claims, count, sizeof claim))
        return false;
    sender->claims[sender->claim_count++] = claim;
    return true;
}

static bool claims_this_host(const struct ppi_detector *detector,
                             const struct ppi_neighbour *sender)
{
    for (size_t i = 0; i < sender->claim_count; i++)
        if (!ppi_is_remote_rank(detector, (int)sender->claims[i].rank))
            return true;
    return false;
}

static bool is_contradicted(const struct ppi_detector *detector, const struct ppi_neighbour *sender)
{
    for (size_t i = 0; i < sender->claim_count; i++) {
        const int rank = (int)sender->claims[i].rank;
        if (!ppi_is_declared_lost(detector, rank) && ppi_host_answers(detector, rank))
            return true;
    }
    return claims_this_host(detector, sender);
}

static void hold(struct ppi_detector *detector, struct ppi_neighbour *sender)
{
    sender->claims_due = detector->now + HOLD_TIME;
    ppi_neighbours_want(detector, sender->rank);
    for (size_t i = 0; i < sender->claim_count; i++)
        ppi_neighbours_want(detector, (int)sender->claims[i].rank);
}

/* Returns false while the claims are being held. */
static bool decide(struct ppi_detector *detector, struct ppi_neighbour *sender)
{
    const bool is_trusted =
        !ppi_is_remote_rank(detector, sender->rank) ||
        (!sender->claims_due && detector->now >= sender->connected_since + TRUSTED_AGE);
    /* This rank reconnects to the other side's hosts one after another. Only the first host's
     * claims are held, so that the delays do not add up. */
    const bool is_known_partition =
        detector->has_seen_partition && claims_this_host(detector, sender);
    if (!is_trusted && !is_known_partition) {
        if (!sender->claims_due)
            hold(detector, sender);
        if (detector->now < sender->claims_due)
            return false;
    }
    if (!is_trusted && is_contradicted(detector, sender)) {
        ppi_declare_lost(detector, sender->rank, PPI_LOSS_PARTITIONED);
        return true;
    }
    for (size_t i = 0; i < sender->claim_count; i++)
        ppi_declare_lost(detector, (int)sender->claims[i].rank, sender->claims[i].cause);
    return true;
}

uint64_t ppi_claims_check(struct ppi_detector *detector)
{
    uint64_t due = PPI_NEVER;
    PPI_EACH_NEIGHBOUR (each, detector) {
        if (each->claim_count == 0)
            continue;
        if (ppi_is_declared_lost(detector, each->rank) || decide(detector, each))
            each->claims_due = each->claim_count = 0;
        else
            due = ppi_min(due, each->claims_due);
    }
    return due;
}
