/* Encodes, merges and reads rosters.
 *
 * A roster is a header, the distinct sets of names, and for each rank the index of its set; with
 * one set, the indexes are left out. A set is its size in 8 bytes, then for each action in the
 * order of their names a byte of flags and the name, ended by a zero byte. */
#include "core/engine/roster.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "core/interfaces/wire.h"

struct header {
    uint32_t set_count, rank_count;
};
static_assert(sizeof(struct header) == 8, "wire format");

enum { HAS_HANDLER = 1, IS_UNORDERED = 2 };

struct set {
    const char *entries;
    uint64_t size;
    uint32_t merged_index; /* Its number in the roster that write_merged writes. */
};

/* A validated roster, as pointers into its bytes. */
struct view {
    struct header header;
    struct set *sets; /* From malloc. */
    const uint8_t *indexes;
};

static uint8_t *put(uint8_t *at, const void *bytes, size_t size)
{
    return size ? mempcpy(at, bytes, size) : at;
}

static int compare_by_name(const void *a, const void *b)
{
    return strcmp((*(struct ppi_action *const *)a)->name, (*(struct ppi_action *const *)b)->name);
}

/* Returns the program's actions in a NULL-terminated array from malloc, or NULL on failure. */
static struct ppi_action **sorted_by_name(const struct ppi_actions *actions)
{
    struct ppi_action **sorted = calloc(actions->count, sizeof(struct ppi_action *));
    if (!sorted)
        return NULL;
    size_t count = actions->count - PPI_OWN_ACTIONS;
    memcpy(sorted, actions->by_id + PPI_OWN_ACTIONS, count * sizeof(struct ppi_action *));
    qsort(sorted, count, sizeof(struct ppi_action *), compare_by_name);
    return sorted;
}

pp_status ppi_roster_of(struct ppi_actions *actions, struct ppi_roster *roster)
{
    const struct header header = {1, 1};
    uint64_t set_size = 0;
    for (uint32_t id = PPI_OWN_ACTIONS; id < actions->count; id++)
        set_size += strlen(actions->by_id[id]->name) + 2;
    roster->size = sizeof header + sizeof set_size + set_size;
    roster->bytes = malloc(roster->size);
    struct ppi_action **sorted = roster->bytes ? sorted_by_name(actions) : NULL;
    if (!sorted)
        return ppi_out_of_memory("the names of the actions");

    uint8_t *at = put(put(roster->bytes, &header, sizeof header), &set_size, sizeof set_size);
    const bool is_first = !actions->numbers;
    for (struct ppi_action **action = sorted; *action; action++) {
        *at++ = ((*action)->handler ? HAS_HANDLER : 0) | ((*action)->unordered ? IS_UNORDERED : 0);
        at = put(at, (*action)->name, strlen((*action)->name) + 1);
        if ((*action)->handler && is_first)
            actions->by_number[actions->numbered++] = *action;
    }
    free(sorted);
    return PP_OK;
}

static uint32_t set_of(const struct view *view, uint32_t rank)
{
    uint32_t index = 0;
    if (view->header.set_count > 1)
        memcpy(&index, view->indexes + rank * sizeof index, sizeof index);
    return index;
}

static size_t indexes_size(struct header header)
{
    return header.set_count > 1 ? header.rank_count * sizeof(uint32_t) : 0;
}

static bool find_sets(struct view *view, const uint8_t *at, const uint8_t *end)
{
    for (uint32_t i = 0; i < view->header.set_count; i++) {
        struct set *set = &view->sets[i];
        if ((size_t)(end - at) < sizeof set->size)
            return false;
        memcpy(&set->size, at, sizeof set->size);
        at += sizeof set->size;
        /* With a zero byte at the set's end, no name can run past the set. */
        if (set->size > (size_t)(end - at) || (set->size > 0 && at[set->size - 1] != '\0'))
            return false;
        set->entries = (const char *)at;
        at += set->size;
    }
    view->indexes = at;
    if ((size_t)(end - at) != indexes_size(view->header))
        return false;
    for (uint32_t rank = 0; rank < view->header.rank_count && view->header.set_count > 1; rank++)
        if (set_of(view, rank) >= view->header.set_count)
            return false;
    return true;
}

static pp_status fail_malformed(void)
{
    return ppi_fail(PP_ERR_BOOTSTRAP, "another rank sent a malformed list of actions");
}

/* The caller frees view->sets afterwards, even after a failure. */
static pp_status parse(const uint8_t *bytes, size_t size, struct view *view)
{
    *view = (struct view){0};
    if (size < sizeof view->header)
        return fail_malformed();
    memcpy(&view->header, bytes, sizeof view->header);
    if (view->header.set_count == 0 || view->header.set_count > size / sizeof(uint64_t) ||
        view->header.rank_count > 1U << PPI_RANK_BITS)
        return fail_malformed();
    view->sets = calloc(view->header.set_count, sizeof *view->sets);
    if (!view->sets)
        return ppi_out_of_memory("the names of the actions");
    return find_sets(view, bytes + sizeof view->header, bytes + size) ? PP_OK : fail_malformed();
}

/* Returns the index of an equal set in the view, or the view's set_count if there is none. */
static uint32_t find_equal(const struct view *view, struct set set)
{
    uint32_t i = 0;
    while (i < view->header.set_count &&
           (view->sets[i].size != set.size ||
            memcmp(view->sets[i].entries, set.entries, set.size) != 0))
        i++;
    return i;
}

static uint8_t *put_set(uint8_t *at, struct set set)
{
    return put(put(at, &set.size, sizeof set.size), set.entries, set.size);
}

/* Returns the merged size. `renumbered` has room for an index for each set of `second`. */
static size_t write_merged(uint8_t *bytes, const struct view *first, struct view *second)
{
    struct header header = {first->header.set_count,
                            first->header.rank_count + second->header.rank_count};
    uint8_t *at = bytes + sizeof header;
    for (uint32_t i = 0; i < first->header.set_count; i++)
        at = put_set(at, first->sets[i]);
    for (uint32_t i = 0; i < second->header.set_count; i++) {
        struct set *set = &second->sets[i];
        set->merged_index = find_equal(first, *set);
        if (set->merged_index == first->header.set_count) {
            set->merged_index = header.set_count++;
            at = put_set(at, *set);
        }
    }
    for (uint32_t rank = 0; rank < header.rank_count && header.set_count > 1; rank++) {
        uint32_t index =
            rank < first->header.rank_count
                ? set_of(first, rank)
                : second->sets[set_of(second, rank - first->header.rank_count)].merged_index;
        at = put(at, &index, sizeof index);
    }
    put(bytes, &header, sizeof header);
    return (size_t)(at - bytes);
}

static pp_status merge(struct ppi_roster *roster, const struct view *first, struct view *second,
                       size_t second_size)
{
    size_t ranks = (size_t)first->header.rank_count + second->header.rank_count;
    uint8_t *merged = malloc(roster->size + second_size + ranks * sizeof(uint32_t));
    if (!merged)
        return ppi_out_of_memory("the names of the actions");
    roster->size = write_merged(merged, first, second);
    free(roster->bytes);
    roster->bytes = merged;
    return PP_OK;
}

pp_status ppi_roster_extend(struct ppi_roster *roster, const void *next, size_t next_size)
{
    struct view first, second = {0};
    pp_status status = parse(roster->bytes, roster->size, &first);
    if (status == PP_OK)
        status = parse(next, next_size, &second);
    if (status == PP_OK)
        status = merge(roster, &first, &second, next_size);
    free(first.sets);
    free(second.sets);
    return status;
}

/* The set and `ours` are both sorted by name, so one merge walk matches them. */
static void match_names(struct set set, struct ppi_action **ours, uint32_t *numbers,
                        bool takes_order)
{
    uint32_t number = PPI_OWN_ACTIONS;
    for (const char *entry = set.entries; entry + 1 < set.entries + set.size;) {
        const char *name = entry + 1;
        while (*ours && strcmp((*ours)->name, name) < 0)
            ours++;
        if (*ours && strcmp((*ours)->name, name) == 0) {
            numbers[(*ours)->id] = *entry & HAS_HANDLER ? number : PPI_NO_HANDLER;
            if (takes_order && *entry & IS_UNORDERED)
                (*ours)->unordered = true;
        }
        number += *entry & HAS_HANDLER;
        entry = name + strlen(name) + 1;
    }
}

static pp_status store_numbers(const struct view *view, struct ppi_actions *actions)
{
    size_t count = (size_t)view->header.set_count * actions->count;
    size_t index_bytes = indexes_size(view->header);
    uint32_t *numbers = calloc(count, sizeof *numbers);
    struct ppi_action **sorted = sorted_by_name(actions);
    actions->set_of_rank = index_bytes ? malloc(index_bytes) : NULL;
    if (!numbers || !sorted || (index_bytes && !actions->set_of_rank)) {
        free(numbers);
        free(sorted);
        return ppi_out_of_memory("the names of the actions");
    }
    put((uint8_t *)actions->set_of_rank, view->indexes, index_bytes);
    for (size_t i = 0; i < count; i++)
        numbers[i] = PPI_NO_HANDLER;
    for (size_t i = 0; i < view->header.set_count; i++)
        match_names(view->sets[i], sorted, numbers + i * actions->count, true);
    actions->numbers = numbers;
    free(sorted);
    return PP_OK;
}

pp_status ppi_roster_apply(const void *bytes, size_t size, int ranks, struct ppi_actions *actions)
{
    struct view view;
    pp_status status = parse(bytes, size, &view);
    if (status == PP_OK)
        status = view.header.rank_count == (uint32_t)ranks ? store_numbers(&view, actions)
                                                           : fail_malformed();
    free(view.sets);
    return status;
}

static pp_status read_row(struct set set, const struct ppi_actions *actions, uint32_t **numbers)
{
    struct ppi_action **sorted = sorted_by_name(actions);
    *numbers = sorted ? calloc(actions->count, sizeof **numbers) : NULL;
    if (*numbers) {
        for (uint32_t id = 0; id < actions->count; id++)
            (*numbers)[id] = PPI_NO_HANDLER;
        match_names(set, sorted, *numbers, false);
    }
    free(sorted);
    return *numbers ? PP_OK : ppi_out_of_memory("the names of the actions");
}

pp_status ppi_roster_read(const void *bytes, size_t size, const struct ppi_actions *actions,
                          uint32_t **numbers)
{
    struct view view;
    pp_status status = parse(bytes, size, &view);
    if (status == PP_OK)
        status = read_row(view.sets[0], actions, numbers);
    free(view.sets);
    return status;
}
