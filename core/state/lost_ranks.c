/* The job's record of the ranks that are gone. */
#include "core/state/lost_ranks.h"

#include <stdlib.h>

#include "base/error.h"

enum fate { PRESENT, ABSENT, LOST };

pp_status ppi_losses_open(struct ppi_job *job, int rank, int size)
{
    struct ppi_losses *losses = &job->losses;
    if (losses->all)
        return PP_OK;
    losses->all = calloc((size_t)size, sizeof *losses->all);
    losses->rank = rank;
    losses->size = size;
    return losses->all ? PP_OK : ppi_out_of_memory("the table of peers");
}

void ppi_losses_free(struct ppi_job *job)
{
    for (uint32_t i = 0; i < job->losses.gone; i++)
        free(job->losses.all[i].reason);
    free(job->losses.all);
}

static bool record(struct ppi_losses *losses, int rank, enum fate fate, uint64_t now,
                   const char *reason)
{
    const enum fate before = losses->all[rank].fate;
    if (before >= fate)
        return false;
    losses->all[rank].fate = (uint8_t)fate;
    /* The counts last: a lane reads as far as they go, with no lock. */
    if (before == PRESENT) {
        struct ppi_loss *loss = &losses->all[losses->gone];
        loss->rank = rank;
        loss->time = now;
        loss->reason = strdup(reason);
        losses->gone++;
    }
    if (fate == LOST) {
        losses->all[losses->lost].lost_rank = rank;
        losses->lost++;
    }
    return true;
}

static void learn(struct ppi_job *job, int rank, enum fate fate, const char *reason)
{
    struct ppi_losses *losses = &job->losses;
    const uint64_t now = ppi_now(job->lanes[0]);
    bool is_news = false;
    pthread_mutex_lock(&losses->lock);
    if (rank != losses->rank)
        is_news = record(losses, rank, fate, now, reason);
    for (int other = 0; rank == losses->rank && other < losses->size; other++)
        is_news |= other != rank && record(losses, other, fate, now, reason);
    pthread_mutex_unlock(&losses->lock);
    for (int i = 0; is_news && i < job->lane_count; i++)
        job->lanes[i]->upcalls->rank_lost(job->lanes[i]);
}

void ppi_mark_rank_lost(struct ppi_job *job, int rank, const char *reason)
{
    learn(job, rank, LOST, reason);
}

void ppi_mark_rank_departed(struct ppi_job *job, int rank, const char *reason)
{
    learn(job, rank, ABSENT, reason);
}

uint32_t ppi_gone_count(const struct ppi_job *job)
{
    return job->losses.gone;
}

int ppi_gone_rank(const struct ppi_job *job, uint32_t place)
{
    return job->losses.all[place].rank;
}

bool ppi_is_gone(const struct ppi_job *job, int rank)
{
    return job->losses.all[rank].fate != PRESENT;
}
