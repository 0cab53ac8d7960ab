/* The registration barrier: rosters are gathered up a binomial tree, and the merged roster is
 * broadcast down the tree. */
#include <stdlib.h>

#include "core/engine/registration_barrier.h"

#include "core/collectives/message.h"
#include "core/collectives/roster_exchange.h"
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

static pp_status gather(const struct ppi_job *job, struct ppi_roster *roster)
{
    pp_status status = PP_OK;
    for (int distance = 1; has_child_at(job, distance) && status == PP_OK; distance *= 2) {
        struct ppi_collective_message *message = NULL;
        status = ppi_roster_receive(job->lanes[0], job->rank + distance, &message);
        if (status == PP_OK)
            status = ppi_roster_extend(roster, message->data.data, message->data.size);
        ppi_collective_message_free(job->lanes[0], message);
    }
    return status;
}

static pp_status broadcast(struct ppi_job *job, pp_chunk roster)
{
    pp_status status = ppi_roster_apply(roster.data, roster.size, job->size, &job->actions);
    /* The largest subtree comes first, because its broadcast takes longest. */
    for (int distance = PPI_MAX_RANKS; distance >= 1 && status == PP_OK; distance /= 2)
        if (has_child_at(job, distance))
            status = ppi_roster_send(job->lanes[0], job->rank + distance, roster);
    return status;
}

pp_status ppi_registration_barrier(struct ppi_job *job)
{
    assert(job->phase == PPI_STARTING);
    struct ppi_roster roster;
    pp_status status = ppi_roster_of(&job->actions, &roster);
    if (status == PP_OK)
        status = gather(job, &roster);

    struct ppi_collective_message *message = NULL;
    const pp_chunk gathered = {roster.bytes, roster.size};
    int parent = job->rank - subtree_of(job);
    if (status == PP_OK && parent >= 0)
        status = ppi_roster_send(job->lanes[0], parent, gathered);
    if (status == PP_OK && parent >= 0)
        status = ppi_roster_receive(job->lanes[0], parent, &message);
    if (status == PP_OK)
        status = broadcast(job, message ? message->data : gathered);
    ppi_collective_message_free(job->lanes[0], message);
    free(roster.bytes);
    return status == PP_ERR_PEER_LOST && job->lanes[0]->first_lost
               ? ppi_roster_fail_for_loss(job->lanes[0])
               : status;
}
