/* A tree barrier that starts again in each epoch, that is, after each loss. Loss notices travel
 * ahead of the barrier's messages on a lifeline. So two neighbours in the same epoch know the same
 * losses, and agree on the shape of the tree. */
#include "bootstrap/membership/shutdown.h"

#include "bootstrap/membership/neighbours.h"
#include "bootstrap/membership/repair.h"

void ppi_shutdown_finish(struct ppi_detector *detector)
{
    if (detector->state != PPI_DETECTOR_IN_BARRIER)
        return;
    detector->state = PPI_DETECTOR_STOPPED;
    PPI_EACH_NEIGHBOUR (each, detector)
        ppi_lifeline_send(each->lifeline, PPI_BOOT_JOB_CLOSED, NULL, 0);
}

void ppi_shutdown_progress(struct ppi_detector *detector)
{
    if (detector->state != PPI_DETECTOR_IN_BARRIER)
        return;
    const uint32_t epoch = ppi_epoch(detector);
    const struct ppi_tree_edges edges = ppi_repaired_edges(detector, detector->config.rank);
    for (size_t i = 0; i < edges.child_count; i++) {
        const struct ppi_neighbour *child = ppi_neighbour_find(detector, edges.children[i]);
        if (!child || child->session.closed_received_epoch != epoch)
            return;
    }
    if (edges.parent == PPI_NO_RANK) {
        ppi_shutdown_finish(detector);
        return;
    }
    struct ppi_neighbour *parent = ppi_neighbour_find(detector, edges.parent);
    if (parent && ppi_lifeline_is_up(parent->lifeline) &&
        parent->session.closed_sent_epoch != epoch) {
        parent->session.closed_sent_epoch = epoch;
        ppi_lifeline_send(parent->lifeline, PPI_BOOT_SUBTREE_CLOSED, &epoch, sizeof epoch);
    }
}
