/* A set of address ranges that may overlap. It is a sorted array in which each item also has the
 * highest end so far, so that a search for a containing range can stop early. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ppi_interval {
    uintptr_t start, end;
    uintptr_t highest_end; /* Of this item and all items before it. */
    void *value;
};

/* A set starts as zeros. The owner frees `items`. */
struct ppi_intervals {
    struct ppi_interval *items;
    size_t count, capacity;
};

/* Returns false if memory has run out. */
bool ppi_intervals_add(struct ppi_intervals *set, const void *data, size_t size, void *value);
void ppi_intervals_remove(struct ppi_intervals *set, struct ppi_interval *item);

/* Both return an item that is valid until the set changes, or NULL. The first finds an item that
 * contains the range, and the second an item that equals the range. */
struct ppi_interval *ppi_intervals_around(const struct ppi_intervals *set, const void *data,
                                          size_t size);
struct ppi_interval *ppi_intervals_find(const struct ppi_intervals *set, const void *data,
                                        size_t size);
