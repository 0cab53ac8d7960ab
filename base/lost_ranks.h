/* The one table of the ranks that this rank has lost. The lanes and the failure detector both
 * write to it and read from it. Any thread may call any function, and readers take no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The table holds three sets. A set only grows, and keeps the order in which ranks entered it, so
 * a reader follows a set with an index of its own. */
enum ppi_loss_set {
    /* The ranks that the lanes no longer talk to. Some may have closed their ports normally. */
    PPI_GONE_RANKS,
    /* The gone ranks that have failed. The program is told of each. */
    PPI_FAILED_RANKS,
    /* The ranks that the failure detector has declared lost to the whole job. A rank that one lane
     * has given up on is gone at once, but is declared only if it loses the dispute. */
    PPI_DECLARED_RANKS,
    PPI_LOSS_SET_COUNT,
};

struct ppi_lost_ranks;

/* Allocates room for every rank, so that recording a loss cannot fail. Returns NULL if memory is
 * short. The table counts references, because the failure detector outlives the lanes. */
struct ppi_lost_ranks *ppi_lost_ranks_create(int size);
struct ppi_lost_ranks *ppi_lost_ranks_retain(struct ppi_lost_ranks *table);
/* Accepts NULL. */
void ppi_lost_ranks_release(struct ppi_lost_ranks *table);

/* Sets the function that ppi_lost_ranks_add calls after each change, on the thread that made the
 * change. Call this before any other thread adds a rank. */
void ppi_lost_ranks_notify(struct ppi_lost_ranks *table, void (*hook)(void *context),
                           void *context);

/* Adds the rank to PPI_GONE_RANKS, and also to PPI_FAILED_RANKS if `set` names that set. The first
 * reason for a rank is the one that is kept. */
void ppi_lost_ranks_add(struct ppi_lost_ranks *table, enum ppi_loss_set set, int rank, uint64_t now,
                        const char *reason);
/* Keeps the rank out of PPI_FAILED_RANKS from now on, because the program has asked for its loss.
 */
void ppi_lost_ranks_excuse(struct ppi_lost_ranks *table, int rank);
/* Adds the rank to PPI_DECLARED_RANKS. `cause` is the failure detector's own code, and is not 0. */
void ppi_lost_ranks_declare(struct ppi_lost_ranks *table, int rank, uint8_t cause);

/* Records that the rank's port is known to have closed, or its process to have ended. Any other
 * lost rank may still be running, beyond a partition. */
void ppi_lost_ranks_note_ended(struct ppi_lost_ranks *table, int rank);
bool ppi_lost_ranks_has_ended(const struct ppi_lost_ranks *table, int rank);

/* A NULL table has a count of 0. */
uint32_t ppi_lost_ranks_count(const struct ppi_lost_ranks *table, enum ppi_loss_set set);
int ppi_lost_ranks_at(const struct ppi_lost_ranks *table, enum ppi_loss_set set, uint32_t index);
bool ppi_lost_ranks_has(const struct ppi_lost_ranks *table, enum ppi_loss_set set, int rank);

/* Why a gone rank is gone. */
const char *ppi_lost_ranks_reason(const struct ppi_lost_ranks *table, int rank);
/* The cause with which a rank was declared lost, or 0. */
uint8_t ppi_lost_ranks_cause(const struct ppi_lost_ranks *table, int rank);
/* The time at which the first rank went. There must be a gone rank. */
uint64_t ppi_lost_ranks_first_time(const struct ppi_lost_ranks *table);
