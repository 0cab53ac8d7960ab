/* Decides which rank of a dispute is expelled. A rank's blame is the number of its open disputes.
 * The two ranks exchange their blame on a lifeline. The lower rank then expels whichever has more
 * blame, or the higher rank on a tie. So a rank that can reach nobody is expelled alone.
 *
 * Most disputes end sooner, when opening the lifeline shows that the other rank has exited. */
#include "bootstrap/membership/arbitration.h"

#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/neighbours.h"
#include "bootstrap/membership/outage.h"

/* How long the lower rank waits for further disputes that have the same cause. */
#define DECISION_DELAY (500 * PPI_MILLISECOND)
/* After this long, either rank decides without the other. */
#define DISPUTE_TIMEOUT (2 * PPI_SECOND)

#define MAX_BLAME UINT32_MAX

void ppi_dispute_open(struct ppi_detector *detector, int rank, enum ppi_dispute_role role)
{
    if (ppi_is_declared_lost(detector, rank))
        return;
    if (detector->dispute_count == 0 || role > detector->role)
        detector->role = role;
    detector->dispute_count += !detector->is_disputed[rank];
    detector->is_disputed[rank] = true;
}

static bool has_closed_port(const struct ppi_detector *detector)
{
    return detector->state >= PPI_DETECTOR_PORT_CLOSED;
}

/* A rank that has closed its port loses nothing by being expelled, so it takes all the blame. */
static uint32_t own_blame(const struct ppi_detector *detector)
{
    return detector->role == PPI_AT_FAULT || has_closed_port(detector) ? MAX_BLAME
                                                                       : detector->dispute_count;
}

/* Returns when to call again. */
static uint64_t settle(struct ppi_detector *detector, struct ppi_neighbour *other)
{
    struct ppi_lifeline *lifeline = other->lifeline;
    struct ppi_lifeline_session *session = &other->session;
    /* The dispute waits while an exit, an outage or a partition may explain the lost link. */
    if (lifeline->state == PPI_LIFELINE_BROKEN || ppi_is_in_outage(detector, other) ||
        other->claim_count > 0) {
        other->disputed_since = 0;
        return detector->now + PPI_ACK_TIMEOUT;
    }
    if (!other->disputed_since)
        other->disputed_since = detector->now;
    const uint32_t blame = own_blame(detector);
    if (ppi_lifeline_is_up(lifeline) && session->blame_sent != blame) {
        session->blame_sent = blame;
        ppi_lifeline_send(lifeline, PPI_BOOT_DISPUTE, &blame, sizeof blame);
    }
    const bool is_arbiter = session->blame_received && detector->config.rank < other->rank;
    const uint64_t due = other->disputed_since + (is_arbiter ? DECISION_DELAY : DISPUTE_TIMEOUT);
    if (detector->now < due)
        return due;
    /* After a timeout, the other rank is stopped if its kernel has accepted the connection.
     * Otherwise the fault is here: this rank has been unable to connect. */
    const bool stays = is_arbiter ? blame <= session->blame_received
                                  : blame != MAX_BLAME && ppi_lifeline_is_connected(lifeline);
    ppi_declare_lost(detector, stays ? other->rank : detector->config.rank, PPI_LOSS_EXPELLED);
    return detector->now;
}

uint64_t ppi_disputes_settle(struct ppi_detector *detector)
{
    const int size = detector->config.size;
    if (detector->dispute_count > 0 && has_closed_port(detector)) {
        /* A rank that is slower to close may find this rank's rails gone, which is no failure. */
        if (detector->role == PPI_ACCUSED)
            ppi_declare_lost(detector, detector->config.rank, PPI_LOSS_CLOSED);
        /* With no third rank left that has to agree, pp_close need not wait for a decision. */
        else if (ppi_declared_count(detector) + detector->dispute_count == (uint32_t)size - 1)
            ppi_declare_lost(detector, detector->config.rank, PPI_LOSS_EXPELLED);
    }
    uint64_t due = PPI_NEVER;
    for (int rank = 0; detector->dispute_count > 0 && rank < size; rank++) {
        if (!detector->is_disputed[rank])
            continue;
        /* If there is no room for its lifeline, the dispute waits until another dispute ends. */
        ppi_neighbours_want(detector, rank);
        struct ppi_neighbour *other = ppi_neighbour_find(detector, rank);
        if (other)
            due = ppi_min(due, settle(detector, other));
    }
    return due;
}
