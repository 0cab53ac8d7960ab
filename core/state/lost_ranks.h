/* Ranks that are lost to the whole of this rank: on every lane, and in the program's eyes. */
#ifndef PPI_LOST_RANKS_H
#define PPI_LOST_RANKS_H

#include "core/state/job.h"

/* By place in the order of going, but for the last two. */
struct ppi_loss {
    int rank;
    uint64_t time;
    char *reason;
    int lost_rank;        /* By place in the order of being lost. */
    _Atomic uint8_t fate; /* By rank. */
};

/* Makes room to record every rank, so that learning of a loss cannot fail. Harmless to repeat. */
pp_status ppi_losses_open(struct ppi_job *job, int rank, int size);
void ppi_losses_free(struct ppi_job *job);

/* Every lane then loses that peer, and the program is told once. If it is this very rank, the
 * others have given up on it, and so are all lost. Safe from any thread, and harmless to repeat. */
void ppi_mark_rank_lost(struct ppi_job *job, int rank, const char *reason);
/* The same, but the program is not told: the rank may well have closed its port in good order. */
void ppi_mark_rank_departed(struct ppi_job *job, int rank, const char *reason);

/* How many ranks are lost or absent. Each keeps its place among them. */
uint32_t ppi_gone_count(const struct ppi_job *job);
int ppi_gone_rank(const struct ppi_job *job, uint32_t place);
bool ppi_is_gone(const struct ppi_job *job, int rank);

#endif
