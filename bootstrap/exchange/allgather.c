/* Each rank sends its subtree's records to its parent, and the root sends the whole table down. */
#include "bootstrap/exchange/allgather.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/tree/abort.h"
#include "system/deadline.h"
#include "system/descriptors.h"

/* A rank waits this much longer than the neighbour whose message it waits for. So the rank next
 * to a missing rank times out first, and its error names the missing rank. */
#define LEVEL_GRACE (250 * PPI_MILLISECOND)

static size_t subtree_size(const struct ppi_tree *tree, uint32_t position)
{
    uint64_t count = 1, size = (uint64_t)tree->size;
    for (uint64_t first = position * PPI_TREE_FANOUT + 1, width = PPI_TREE_FANOUT; first < size;
         first = first * PPI_TREE_FANOUT + 1, width *= PPI_TREE_FANOUT)
        count += ppi_min(width, size - first);
    return count;
}

static uint64_t depth_of(const struct ppi_tree *tree, uint32_t position)
{
    uint64_t depth = 0;
    for (; position > 0; position = ppi_tree_neighbour(tree->size, position, PPI_TREE_PARENT))
        depth++;
    return depth;
}

pp_status ppi_exchange_wait(struct ppi_tree *tree, struct ppi_listener *other, uint64_t deadline)
{
    const uint64_t due = tree->inquiry.due;
    const int error = ppi_tree_poll(tree, other, due ? ppi_min(deadline, due) : deadline);
    ppi_abort_if_requested(tree);
    if (ppi_thread_is_interrupted())
        return ppi_fail(PP_ERR_CANCELED, "rank %d was interrupted", tree->rank);
    if (error)
        return ppi_fail(PP_ERR_BOOTSTRAP, "cannot accept a rank's connection: %s",
                        ppi_errno_text(error).text);
    return *tree->failure.text ? PP_OK : ppi_inquiry_check(&tree->inquiry);
}

static pp_status fail_timed_out(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline)
{
    return ppi_fail(PP_ERR_BOOTSTRAP,
                    "rank %d did not go on with start-up within %s; check that it is running, or "
                    "raise PP_BOOTSTRAP_TIMEOUT",
                    lifeline->rank, ppi_time_text(tree->timeout).text);
}

/* A message that a neighbour sent before it left still counts, because the neighbour may simply
 * have finished its start-up. */
static pp_status await_part(struct ppi_tree *tree, const struct ppi_lifeline *lifeline, size_t size,
                            uint64_t deadline)
{
    char who[32];
    snprintf(who, sizeof who, "rank %d", lifeline->rank);
    if (!lifeline->allgather_part.type)
        ppi_pprun_note_start(who);
    while (!lifeline->allgather_part.type) {
        pp_status status = ppi_tree_check(tree);
        if (status == PP_OK && ppi_time_until(deadline) == 0)
            status = fail_timed_out(tree, lifeline);
        if (status == PP_OK)
            status = ppi_exchange_wait(tree, NULL, deadline);
        if (status != PP_OK)
            return status;
    }
    if (lifeline->allgather_part.size != size)
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "ranks %d and %d disagree on the size of a start-up record; give every "
                        "rank the same release of parcelport and the same settings",
                        tree->rank, lifeline->rank);
    return PP_OK;
}

/* Only a timeout fails here. A neighbour that has gone is noticed by reading, after the neighbour's
 * last messages, which may say why it went. */
static pp_status send_part(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                           enum ppi_message_type type, const void *body, size_t size,
                           uint64_t deadline)
{
    if (!ppi_channel_send(&lifeline->channel, type, body, size, deadline) && errno == ETIMEDOUT)
        return fail_timed_out(tree, lifeline);
    return PP_OK;
}

/* Appends the children's entries to this rank's own. */
static pp_status gather(struct ppi_tree *tree, char *entries, size_t entry_size, uint64_t deadline)
{
    char *end = entries + entry_size;
    for (size_t edge = 1; edge <= ppi_tree_child_count(tree->size, tree->position); edge++) {
        const uint32_t child = ppi_tree_neighbour(tree->size, tree->position, edge);
        struct ppi_lifeline *lifeline = &tree->lifelines[edge];
        pp_status status =
            await_part(tree, lifeline, subtree_size(tree, child) * entry_size, deadline);
        if (status != PP_OK)
            return status;
        end = mempcpy(end, lifeline->allgather_part.body, lifeline->allgather_part.size);
        ppi_message_free(&lifeline->allgather_part);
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

static pp_status exchange_with_parent(struct ppi_tree *tree, const char *entries,
                                      size_t entries_size, char *table, size_t table_size,
                                      uint64_t deadline)
{
    struct ppi_lifeline *parent = &tree->lifelines[PPI_TREE_PARENT];
    pp_status status = send_part(tree, parent, PPI_BOOT_GATHER, entries, entries_size, deadline);
    if (status == PP_OK)
        status = await_part(tree, parent, table_size, deadline);
    if (status == PP_OK)
        memcpy(table, parent->allgather_part.body, table_size);
    ppi_message_free(&parent->allgather_part);
    return status;
}

pp_status ppi_tree_allgather(struct ppi_tree *tree, const void *mine, void *everyones, size_t size,
                             uint64_t deadline)
{
    ppi_assert_tree_locked(tree);
    uint32_t rank = (uint32_t)tree->rank;
    size_t entry_size = sizeof rank + size, table_size = size * (size_t)tree->size;
    if (size >= PPI_LARGE_MESSAGE || entry_size * (size_t)tree->size > PPI_LARGE_MESSAGE)
        return ppi_fail(PP_ERR_LIMIT, "start-up cannot exchange %zu bytes among %d ranks: over 1G",
                        size, tree->size);
    size_t entries_size = subtree_size(tree, tree->position) * entry_size;
    char *entries = malloc(entries_size);
    if (!entries)
        return ppi_out_of_memory("start-up's records");
    memcpy(mempcpy(entries, &rank, sizeof rank), mine, size);

    const uint64_t depth = depth_of(tree, tree->position);
    const uint64_t height = depth_of(tree, (uint32_t)tree->size - 1);
    pp_status status = gather(tree, entries, entry_size, deadline + (height - depth) * LEVEL_GRACE);
    deadline += PPI_EXCHANGE_GRACE + (height + depth) * LEVEL_GRACE;
    if (status == PP_OK)
        status = tree->position == 0 ? sort_by_rank(tree, entries, everyones, size)
                                     : exchange_with_parent(tree, entries, entries_size, everyones,
                                                            table_size, deadline);
    free(entries);

    for (size_t i = 1; i < PPI_TREE_EDGES && status == PP_OK; i++)
        if (ppi_lifeline_is_up(&tree->lifelines[i]))
            status = send_part(tree, &tree->lifelines[i], PPI_BOOT_TABLE, everyones, table_size,
                               deadline);
    ppi_pprun_note_start(NULL);
    return status;
}
