/* Keeps the table of neighbours. */
#include "bootstrap/membership/neighbours.h"

#include <stdlib.h>

#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/repair.h"

/* Limits on the count of all temporary lifelines. Each purpose has a higher limit than the less
 * urgent purposes, which therefore cannot crowd it out. */
enum {
    PROBED_HOSTS = 8,
    LIMIT_FOR_SUSPECTS = 12,
    LIMIT_FOR_BYPASSES = LIMIT_FOR_SUSPECTS + 12,
    LIMIT_FOR_PROBES = LIMIT_FOR_BYPASSES + PROBED_HOSTS,
};

struct ppi_neighbour *ppi_neighbour_find(struct ppi_detector *detector, int rank)
{
    PPI_EACH_NEIGHBOUR (each, detector)
        if (each->rank == rank)
            return each;
    return NULL;
}

/* The first entries are never reused, because an abort expects the original edges there. */
struct ppi_neighbour *ppi_neighbour_find_or_add(struct ppi_detector *detector, int rank)
{
    struct ppi_neighbour *neighbour = ppi_neighbour_find(detector, rank);
    for (size_t i = PPI_TREE_EDGES; i < PPI_MAX_LIFELINES && !neighbour; i++) {
        if (detector->neighbours[i].rank == PPI_NO_RANK) {
            neighbour = &detector->neighbours[i];
            neighbour->rank = rank;
        }
    }
    return neighbour;
}

void ppi_neighbour_disconnect(struct ppi_neighbour *neighbour)
{
    ppi_lifeline_close(neighbour->lifeline);
    neighbour->session = (struct ppi_lifeline_session){0};
}

void ppi_neighbour_remove(struct ppi_neighbour *neighbour)
{
    ppi_lifeline_close(neighbour->lifeline);
    free(neighbour->claims);
    *neighbour = (struct ppi_neighbour){.lifeline = neighbour->lifeline, .rank = PPI_NO_RANK};
}

static void add_tree_edge(struct ppi_detector *detector, int rank)
{
    struct ppi_neighbour *neighbour = ppi_neighbour_find_or_add(detector, rank);
    /* The table has room for every possible edge, if temporary lifelines make way. */
    for (size_t i = PPI_TREE_EDGES; !neighbour; i++) {
        assert(i < PPI_MAX_LIFELINES);
        if (!detector->neighbours[i].is_tree_edge)
            ppi_neighbour_remove(&detector->neighbours[i]);
        neighbour = ppi_neighbour_find_or_add(detector, rank);
    }
    neighbour->is_tree_edge = true;
}

void ppi_neighbours_repair(struct ppi_detector *detector)
{
    if (detector->losses_repaired == ppi_declared_count(detector))
        return;
    PPI_EACH_NEIGHBOUR (each, detector) {
        if (each->rank == PPI_NO_RANK || !ppi_is_declared_lost(detector, each->rank))
            continue;
        if (ppi_lifeline_is_up(each->lifeline))
            ppi_loss_notices_tell_lost_rank(detector, each->lifeline);
        ppi_neighbour_remove(each);
    }
    const struct ppi_tree_edges edges = ppi_repaired_edges(detector, detector->config.rank);
    if (edges.parent != PPI_NO_RANK)
        add_tree_edge(detector, edges.parent);
    for (size_t i = 0; i < edges.child_count; i++)
        add_tree_edge(detector, edges.children[i]);
    detector->losses_repaired = ppi_declared_count(detector);
}

static void want(struct ppi_detector *detector, int rank, size_t limit)
{
    if (rank == PPI_NO_RANK || rank == detector->config.rank ||
        ppi_is_declared_lost(detector, rank))
        return;
    size_t temporary = 0;
    PPI_EACH_NEIGHBOUR (each, detector)
        temporary += each->wanted_until && !each->is_tree_edge;
    struct ppi_neighbour *neighbour = temporary < limit ? ppi_neighbour_find_or_add(detector, rank)
                                                        : ppi_neighbour_find(detector, rank);
    /* detector->now is stale when a lane calls, so the next progress round sets the real limit. */
    if (neighbour)
        neighbour->wanted_until = PPI_NEVER;
}

void ppi_neighbours_want(struct ppi_detector *detector, int rank)
{
    want(detector, rank, LIMIT_FOR_SUSPECTS);
}

void ppi_neighbours_bypass(struct ppi_detector *detector, int rank)
{
    const struct ppi_tree_edges edges = ppi_repaired_edges(detector, rank);
    want(detector, edges.parent, LIMIT_FOR_BYPASSES);
    for (size_t i = 0; i < edges.child_count; i++)
        want(detector, edges.children[i], LIMIT_FOR_BYPASSES);
}

static bool has_neighbour_on_host_of(const struct ppi_detector *detector, int rank)
{
    PPI_EACH_NEIGHBOUR (each, detector)
        if (each->rank != PPI_NO_RANK && ppi_share_host(detector, each->rank, rank))
            return true;
    return false;
}

/* The hosts are spread over the whole job, so that they are unlikely to have failed together. */
void ppi_neighbours_probe_hosts(struct ppi_detector *detector)
{
    const int size = detector->config.size;
    for (int i = 0; i < PROBED_HOSTS; i++) {
        for (int step = 0; step < size; step++) {
            const int rank = (detector->config.rank + i * size / PROBED_HOSTS + step) % size;
            if (!ppi_is_declared_lost(detector, rank) && ppi_is_remote_rank(detector, rank) &&
                !has_neighbour_on_host_of(detector, rank)) {
                want(detector, rank, LIMIT_FOR_PROBES);
                break;
            }
        }
    }
}
