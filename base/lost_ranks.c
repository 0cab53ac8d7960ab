/* Keeps the sets of lost ranks in one allocation. */
#include "base/lost_ranks.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Row i describes rank i, and also names the rank that was the i-th to enter each set. */
struct row {
    char *reason;
    atomic_bool is_excused, has_ended;
    int in_order[PPI_LOSS_SET_COUNT];
    _Atomic uint8_t marks[PPI_LOSS_SET_COUNT]; /* Not 0 if rank i is in the set. */
};

struct ppi_lost_ranks {
    atomic_int references;
    pthread_mutex_t lock; /* Held by writers. */
    void (*hook)(void *context);
    void *context;
    uint64_t first_time;
    _Atomic uint32_t counts[PPI_LOSS_SET_COUNT];
    struct row rows[];
};

struct ppi_lost_ranks *ppi_lost_ranks_create(int size)
{
    struct ppi_lost_ranks *table = calloc(1, sizeof *table + (size_t)size * sizeof(struct row));
    if (!table)
        return NULL;
    pthread_mutex_init(&table->lock, NULL);
    return ppi_lost_ranks_retain(table);
}

struct ppi_lost_ranks *ppi_lost_ranks_retain(struct ppi_lost_ranks *table)
{
    table->references++;
    return table;
}

void ppi_lost_ranks_release(struct ppi_lost_ranks *table)
{
    if (!table || --table->references > 0)
        return;
    for (uint32_t i = 0; i < table->counts[PPI_GONE_RANKS]; i++)
        free(table->rows[ppi_lost_ranks_at(table, PPI_GONE_RANKS, i)].reason);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

void ppi_lost_ranks_notify(struct ppi_lost_ranks *table, void (*hook)(void *context), void *context)
{
    table->hook = hook;
    table->context = context;
}

/* Returns whether the rank is new to the set. The count is written last, because a reader that
 * holds no lock may read as far as the count goes. */
static bool insert(struct ppi_lost_ranks *table, enum ppi_loss_set set, int rank, uint8_t mark)
{
    if (table->rows[rank].marks[set])
        return false;
    table->rows[rank].marks[set] = mark;
    table->rows[table->counts[set]].in_order[set] = rank;
    table->counts[set]++;
    return true;
}

void ppi_lost_ranks_add(struct ppi_lost_ranks *table, enum ppi_loss_set set, int rank, uint64_t now,
                        const char *reason)
{
    assert(set != PPI_DECLARED_RANKS);
    pthread_mutex_lock(&table->lock);
    if (table->counts[PPI_GONE_RANKS] == 0)
        table->first_time = now;
    if (!table->rows[rank].marks[PPI_GONE_RANKS])
        table->rows[rank].reason = strdup(reason);
    bool has_changed = insert(table, PPI_GONE_RANKS, rank, true);
    has_changed |= !table->rows[rank].is_excused && insert(table, set, rank, true);
    pthread_mutex_unlock(&table->lock);
    if (has_changed && table->hook)
        table->hook(table->context);
}

void ppi_lost_ranks_excuse(struct ppi_lost_ranks *table, int rank)
{
    table->rows[rank].is_excused = true;
}

void ppi_lost_ranks_declare(struct ppi_lost_ranks *table, int rank, uint8_t cause)
{
    assert(cause != 0);
    pthread_mutex_lock(&table->lock);
    insert(table, PPI_DECLARED_RANKS, rank, cause);
    pthread_mutex_unlock(&table->lock);
}

void ppi_lost_ranks_note_ended(struct ppi_lost_ranks *table, int rank)
{
    table->rows[rank].has_ended = true;
}

bool ppi_lost_ranks_has_ended(const struct ppi_lost_ranks *table, int rank)
{
    return table->rows[rank].has_ended;
}

uint32_t ppi_lost_ranks_count(const struct ppi_lost_ranks *table, enum ppi_loss_set set)
{
    return table ? table->counts[set] : 0;
}

int ppi_lost_ranks_at(const struct ppi_lost_ranks *table, enum ppi_loss_set set, uint32_t index)
{
    assert(index < table->counts[set]);
    return table->rows[index].in_order[set];
}

bool ppi_lost_ranks_has(const struct ppi_lost_ranks *table, enum ppi_loss_set set, int rank)
{
    return table->rows[rank].marks[set] != 0;
}

const char *ppi_lost_ranks_reason(const struct ppi_lost_ranks *table, int rank)
{
    /* There may have been no memory for the copy. */
    return table->rows[rank].reason ? table->rows[rank].reason : "its process has ended";
}

uint8_t ppi_lost_ranks_cause(const struct ppi_lost_ranks *table, int rank)
{
    return table->rows[rank].marks[PPI_DECLARED_RANKS];
}

uint64_t ppi_lost_ranks_first_time(const struct ppi_lost_ranks *table)
{
    assert(table->counts[PPI_GONE_RANKS] > 0);
    return table->first_time;
}
