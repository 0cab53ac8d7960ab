/* The registration barrier: rosters are gathered up a binomial tree, and the merged roster is
 * broadcast down the tree. */
#include <stdlib.h>

#include "core/engine/registration_barrier.h"

#include "core/collectives/message.h"
#include "core/engine/roster.h"

/* The size of this rank's subtree, which starts at this rank and is cut short by the job's end. The
 * children are at each smaller power of two above this rank. The parent is this many ranks
 * below. */
static int subtree_of(const struct ppi_job *job)
{
    return job->rank == 0 ? job->size : job->rank & -job->rank;
}

static bool has_child_at(const struct ppi_job *job, int distance)
{
    return distance < subtree_of(job) && job->rank + distance < job->size;
}

static pp_status gather(const struct ppi_collective *collective, struct ppi_roster *roster)
{
    const struct ppi_job *job = collective->lane->job;
    pp_status status = PP_OK;
    for (int distance = 1; has_child_at(job, distance) && status == PP_OK; distance *= 2) {
        struct ppi_collective_message *message = NULL;
        status = ppi_collective_receive(collective, job->rank + distance, &message);
        if (status == PP_OK)
            status = ppi_roster_extend(roster, message->content, message->size);
        ppi_collective_release(collective->lane, message);
    }
    return status;
}

static pp_status broadcast(const struct ppi_collective *collective, pp_chunk roster)
{
    struct ppi_job *job = collective->lane->job;
    pp_status status = ppi_roster_apply(roster.data, roster.size, job->size, &job->actions);
    /* The largest subtree comes first, because its broadcast takes longest. */
    for (int distance = PPI_MAX_RANKS; distance >= 1 && status == PP_OK; distance /= 2)
        if (has_child_at(job, distance))
            status =
                ppi_collective_send(collective, job->rank + distance, roster.data, roster.size);
    return status;
}

pp_status ppi_registration_barrier(struct ppi_job *job)
{
    assert(job->phase == PPI_STARTING);
    const struct ppi_collective collective = ppi_collective_begin(job->lanes[0], "pp_start");
    struct ppi_roster roster;
    pp_status status = ppi_roster_of(&job->actions, &roster);
    if (status == PP_OK)
        status = gather(&collective, &roster);

    struct ppi_collective_message *message = NULL;
    int parent = job->rank - subtree_of(job);
    if (status == PP_OK && parent >= 0)
        status = ppi_collective_send(&collective, parent, roster.bytes, roster.size);
    if (status == PP_OK && parent >= 0)
        status = ppi_collective_receive(&collective, parent, &message);
    if (status == PP_OK)
        status = broadcast(&collective, message ? (pp_chunk){message->content, message->size}
                                                : (pp_chunk){roster.bytes, roster.size});
    ppi_collective_release(collective.lane, message);
    free(roster.bytes);
    return status;
}
