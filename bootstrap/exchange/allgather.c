/* Records go up the tree, each with its rank, and the whole table comes down. */
#include "bootstrap/exchange/allgather.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/membership/thread.h"
#include "system/deadline.h"

/* Each level waits this much longer than the one whose message it waits for. */
#define LEVEL_GRACE (250 * PPI_MILLISECOND)

static size_t subtree_size(const struct ppi_tree *tree, uint32_t place)
{
    uint64_t count = 1, size = (uint64_t)tree->size;
    for (uint64_t first = place * PPI_TREE_FANOUT + 1, width = PPI_TREE_FANOUT; first < size;
         first = first * PPI_TREE_FANOUT + 1, width *= PPI_TREE_FANOUT)
        count += ppi_min(width, size - first);
    return count;
}

static uint64_t levels_below(const struct ppi_tree *tree, uint64_t place)
{
    uint64_t levels = 0;
    while ((place = place * PPI_TREE_FANOUT + 1) < (uint64_t)tree->size)
        levels++;
    return levels;
}

static uint64_t levels_above(uint32_t place)
{
    uint64_t levels = 0;
    for (; place > 0; place = (place - 1) / PPI_TREE_FANOUT)
        levels++;
    return levels;
}

static pp_status fail_late(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline)
{
    return ppi_fail(PP_ERR_BOOTSTRAP,
                    "rank %d did not go on with start-up within %s; check that it is running, or "
                    "raise PP_BOOTSTRAP_TIMEOUT",
                    lifeline->rank, ppi_time_text(tree->settings->bootstrap_timeout).text);
}

/* What a neighbour sent before it left still counts: it may simply be done. */
static pp_status await(struct ppi_tree *tree, const struct ppi_lifeline *lifeline, size_t size,
                       uint64_t deadline)
{
    char who[32];
    snprintf(who, sizeof who, "rank %d", lifeline->rank);
    if (!lifeline->held.type)
        ppi_pprun_note_start(who);
    while (!lifeline->held.type) {
        pp_status status = ppi_tree_check(tree);
        if (status == PP_OK && ppi_time_until(deadline) == 0)
            status = fail_late(tree, lifeline);
        if (status == PP_OK)
            status = ppi_tree_wait(tree, NULL, deadline);
        if (status != PP_OK)
            return status;
    }
    if (lifeline->held.size != size)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "ranks %d and %d disagree on the size of a start-up record; give every "
                        "rank the same release of parcelport and the same settings",
                        tree->rank, lifeline->rank);
    return PP_OK;
}

/* A neighbour that is gone is noticed by reading, after whatever it had to say. */
static pp_status pass_on(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                         enum ppi_message_type type, const void *body, size_t size,
                         uint64_t deadline)
{
    if (!ppi_channel_send(&lifeline->channel, type, body, size, deadline) && errno == ETIMEDOUT)
        return fail_late(tree, lifeline);
    return PP_OK;
}

/* Appends the children's entries to this rank's own. */
static pp_status gather(struct ppi_tree *tree, char *entries, size_t entry_size, uint64_t deadline)
{
    char *end = entries + entry_size;
    uint32_t child;
    for (size_t i = 1; i < PPI_TREE_LIFELINES && ppi_tree_neighbour(tree, tree->place, i, &child);
         i++) {
        struct ppi_lifeline *lifeline = &tree->lifelines[i];
        pp_status status = await(tree, lifeline, subtree_size(tree, child) * entry_size, deadline);
        if (status != PP_OK)
            return status;
        end = mempcpy(end, lifeline->held.body, lifeline->held.size);
        ppi_message_free(&lifeline->held);
    }
    return PP_OK;
}

static pp_status sort_by_rank(const struct ppi_tree *tree, const char *entries, char *table,
                              size_t size)
{
    for (int i = 0; i < tree->size; i++, entries += sizeof(uint32_t) + size) {
        uint32_t rank;
        memcpy(&rank, entries, sizeof rank);
        if (rank >= (uint32_t)tree->size)
            return ppi_fail(PP_ERR_BOOTSTRAP, "a start-up record came from rank %u, in a job of %d",
                            rank, tree->size);
        memcpy(table + rank * size, entries + sizeof rank, size);
    }
    return PP_OK;
}

static pp_status ask_parent(struct ppi_tree *tree, const char *entries, size_t entries_size,
                            char *table, size_t table_size, uint64_t deadline)
{
    struct ppi_lifeline *parent = &tree->lifelines[PPI_TREE_PARENT];
    pp_status status = pass_on(tree, parent, PPI_BOOT_GATHER, entries, entries_size, deadline);
    if (status == PP_OK)
        status = await(tree, parent, table_size, deadline);
    if (status == PP_OK)
        memcpy(table, parent->held.body, table_size);
    ppi_message_free(&parent->held);
    return status;
}

pp_status ppi_tree_allgather(struct ppi_tree *tree, const void *mine, void *everyones, size_t size,
                             uint64_t deadline)
{
    uint32_t rank = (uint32_t)tree->rank;
    size_t entry_size = sizeof rank + size, table_size = size * (size_t)tree->size;
    if (size >= PPI_LARGE_MESSAGE || entry_size * (size_t)tree->size > PPI_LARGE_MESSAGE)
        return ppi_fail(PP_ERR_LIMIT, "start-up cannot exchange %zu bytes among %d ranks: over 1G",
                        size, tree->size);
    size_t entries_size = subtree_size(tree, tree->place) * entry_size;
    char *entries = malloc(entries_size);
    if (!entries)
        return ppi_out_of_memory("start-up's records");
    memcpy(mempcpy(entries, &rank, sizeof rank), mine, size);

    pp_status status =
        gather(tree, entries, entry_size, deadline + levels_below(tree, tree->place) * LEVEL_GRACE);
    deadline += PPI_TREE_GRACE + (levels_below(tree, 0) + levels_above(tree->place)) * LEVEL_GRACE;
    if (status == PP_OK)
        status = tree->place == 0
                     ? sort_by_rank(tree, entries, everyones, size)
                     : ask_parent(tree, entries, entries_size, everyones, table_size, deadline);
    free(entries);

    for (size_t i = 1; i < PPI_TREE_LIFELINES && status == PP_OK; i++)
        if (tree->lifelines[i].channel.fd >= 0)
            status =
                pass_on(tree, &tree->lifelines[i], PPI_BOOT_TABLE, everyones, table_size, deadline);
    ppi_pprun_note_start(NULL);
    return status;
}
