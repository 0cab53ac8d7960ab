/* The registration barrier: rosters go up a binomial tree, and the job's own comes down. */
#include <stdlib.h>

#include "base/error.h"
#include "core/collectives/message.h"
#include "core/engine/counters.h"
#include "core/engine/loss_handling.h"
#include "core/engine/progress.h"
#include "core/engine/roster.h"
#include "core/state/lost_ranks.h"

/* What all peers together may send ahead, unless `credit_window` is set; and the bounds for one. */
enum { ALL_WINDOWS = 8 * PPI_MIB, LEAST_WINDOW = 64 * PPI_KIB, MOST_WINDOW = PPI_MIB };

static uint32_t choose_window(const struct ppi_job *job)
{
    uint64_t bytes = job->settings.credit_window;
    if (bytes == PPI_UNSET)
        bytes = ppi_min(MOST_WINDOW, ppi_max(LEAST_WINDOW, ALL_WINDOWS / (uint64_t)job->size));
    return (uint32_t)(bytes / PPI_FRAME_SIZE);
}

/* A rank's subtree is this many ranks from its own on, as far as the job has them. Its children are
 * at the powers of two below that, and its parent is that far back. */
static int subtree_of(const struct ppi_job *job)
{
    return job->rank == 0 ? job->size : job->rank & -job->rank;
}

static bool has_child_at(const struct ppi_job *job, int distance)
{
    return distance < subtree_of(job) && job->rank + distance < job->size;
}

static pp_status gather(const struct ppi_mailing *mailing, struct ppi_roster *roster)
{
    const struct ppi_job *job = mailing->lane->job;
    pp_status status = PP_OK;
    for (int distance = 1; has_child_at(job, distance) && status == PP_OK; distance *= 2) {
        struct ppi_letter *letter = NULL;
        status = ppi_mail_receive(mailing, job->rank + distance, &letter);
        if (status == PP_OK) {
            pp_chunk theirs = ppi_mail_content(letter);
            status = ppi_roster_extend(roster, theirs.data, theirs.size);
        }
        ppi_mail_release(mailing, letter);
    }
    return status;
}

static pp_status spread(const struct ppi_mailing *mailing, pp_chunk roster)
{
    struct ppi_job *job = mailing->lane->job;
    pp_status status = ppi_roster_apply(roster.data, roster.size, job->size, &job->actions);
    /* The largest subtree first, as it has the furthest to go. */
    for (int distance = PPI_MAX_RANKS; distance >= 1 && status == PP_OK; distance /= 2)
        if (has_child_at(job, distance))
            status = ppi_mail_send(mailing, job->rank + distance, roster.data, roster.size);
    return status;
}

static pp_status agree_on_actions(struct ppi_job *job)
{
    const struct ppi_mailing mailing = ppi_mail_begin(job->lanes[0], "pp_start");
    struct ppi_roster roster;
    pp_status status = ppi_roster_of(&job->actions, &roster);
    if (status == PP_OK)
        status = gather(&mailing, &roster);

    struct ppi_letter *letter = NULL;
    int parent = job->rank - subtree_of(job);
    if (status == PP_OK && parent >= 0)
        status = ppi_mail_send(&mailing, parent, roster.bytes, roster.size);
    if (status == PP_OK && parent >= 0)
        status = ppi_mail_receive(&mailing, parent, &letter);
    if (status == PP_OK)
        status = spread(&mailing,
                        letter ? ppi_mail_content(letter) : (pp_chunk){roster.bytes, roster.size});
    ppi_mail_release(&mailing, letter);
    free(roster.bytes);
    return status;
}

static void open_for_parcels(pp_port *lane)
{
    const struct ppi_job *job = lane->job;
    ppi_mutex_reset(&lane->mutex);
    lane->reachable = (unsigned)job->size;
    lane->is_shared = job->is_multithreaded || job->lane_count > 1;
    lane->reachable_alone = lane->is_shared ? 0 : lane->reachable;
    if (ppi_gone_count(job) > 0)
        ppi_mourning_prompt(lane);
    lane->action_count = lane->trace ? 0 : job->actions.count;
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        peer->burst.numbers = ppi_actions_numbers(&job->actions, peer->rank);
        /* It may have sent parcels already. */
        ppi_peer_attend(peer);
    }
}

pp_status ppi_job_start(struct ppi_job *job, int rank, int size)
{
    job->phase = PPI_FAILED;
    job->rank = job->log.rank = rank;
    job->size = size;
    job->credit_window = choose_window(job);
    job->start_deadline = ppi_now(job->lanes[0]) + job->settings.bootstrap_timeout;
    if (ppi_losses_open(job, rank, size) != PP_OK || ppi_counters_name_rails(job) != PP_OK)
        return PP_ERR_MEMORY;
    for (int i = 0; i < job->lane_count; i++) {
        job->lanes[i]->peers = calloc((size_t)size, sizeof(struct ppi_peer *));
        job->lanes[i]->runs = ppi_allocate_apart((size_t)size * sizeof(struct ppi_run));
        if (!job->lanes[i]->peers || !job->lanes[i]->runs)
            return ppi_out_of_memory("the table of peers");
    }

    job->phase = PPI_STARTING;
    pp_status status = agree_on_actions(job);
    if (status != PP_OK) {
        status = ppi_fail(status == PP_ERR_PEER_LOST ? PP_ERR_BOOTSTRAP : status,
                          "the registration barrier failed: %s", pp_last_error());
        job->phase = PPI_FAILED;
        ppi_job_cut_off(job);
        return status;
    }
    job->phase = PPI_RUNNING;
    for (int i = 0; i < job->lane_count; i++)
        open_for_parcels(job->lanes[i]);
    return PP_OK;
}
