/* Searches take logarithmic time unless many ranges overlap. Changes take linear time. */
#include "base/intervals.h"

#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"

/* Returns how many items start at or before the address. */
static size_t count_up_to(const struct ppi_intervals *set, uintptr_t address)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (set->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void update_highest_ends(struct ppi_intervals *set, size_t first)
{
    for (size_t i = first; i < set->count; i++)
        set->items[i].highest_end =
            ppi_max(set->items[i].end, i > 0 ? set->items[i - 1].highest_end : 0);
}

bool ppi_intervals_add(struct ppi_intervals *set, const void *data, size_t size, void *value)
{
    if (set->count == set->capacity) {
        const size_t capacity = ppi_max(2 * set->capacity, 8);
        struct ppi_interval *items = realloc(set->items, capacity * sizeof *items);
        if (!items)
            return false;
        set->items = items;
        set->capacity = capacity;
    }
    const uintptr_t start = (uintptr_t)data;
    const size_t index = count_up_to(set, start);
    struct ppi_interval *item = &set->items[index];
    memmove(item + 1, item, (set->count++ - index) * sizeof *item);
    *item = (struct ppi_interval){start, start + size, .value = value};
    update_highest_ends(set, index);
    return true;
}

void ppi_intervals_remove(struct ppi_intervals *set, struct ppi_interval *item)
{
    const size_t index = (size_t)(item - set->items);
    memmove(item, item + 1, (--set->count - index) * sizeof *item);
    update_highest_ends(set, index);
}

struct ppi_interval *ppi_intervals_around(const struct ppi_intervals *set, const void *data,
                                          size_t size)
{
    const uintptr_t start = (uintptr_t)data, end = start + size;
    for (size_t i = count_up_to(set, start); i > 0 && set->items[i - 1].highest_end >= end; i--)
        if (set->items[i - 1].end >= end)
            return &set->items[i - 1];
    return NULL;
}

struct ppi_interval *ppi_intervals_find(const struct ppi_intervals *set, const void *data,
                                        size_t size)
{
    const uintptr_t start = (uintptr_t)data;
    for (size_t i = count_up_to(set, start); i > 0 && set->items[i - 1].start == start; i--)
        if (set->items[i - 1].end == start + size)
            return &set->items[i - 1];
    return NULL;
}
