/* Intrusive hash tables. A key is its own hash. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The functions return and pass pointers to this node, so most items have it as their first
 * member. */
struct ppi_entry {
    struct ppi_entry *next;
    uint64_t key;
};

/* A table starts as zeros. */
struct ppi_table {
    struct ppi_entry **buckets;
    uint32_t bucket_count, count;
    uint32_t drained;  /* The buckets that ppi_table_drain has emptied. */
    uint32_t capacity; /* The room in `buckets`: a power of two, at most twice `bucket_count`. */
};

/* The entries of a bucket that is not yet in use lie in the bucket that it will be split from. */
static inline struct ppi_entry **ppi_table_bucket(const struct ppi_table *table, uint64_t key)
{
    const uint32_t index = (uint32_t)key & (table->capacity - 1);
    return &table->buckets[index < table->bucket_count ? index : index - table->capacity / 2];
}

static inline void *ppi_table_find(const struct ppi_table *table, uint64_t key)
{
    struct ppi_entry *entry = table->buckets ? *ppi_table_bucket(table, key) : NULL;
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

/* Returns false if memory has run out. */
bool ppi_table_add(struct ppi_table *table, struct ppi_entry *entry);
/* Allocates an item of `size` zeroed bytes that begins with its entry, and adds the item. Returns
 * NULL if memory has run out. */
void *ppi_table_add_new(struct ppi_table *table, uint64_t key, size_t size);
/* Does nothing if ppi_table_drain has already removed the entry. */
void ppi_table_remove(struct ppi_table *table, const struct ppi_entry *entry);
/* Removes and returns an item. If no item is left, frees the table and returns NULL. Nothing may be
 * added between the first call and the last. */
void *ppi_table_drain(struct ppi_table *table);
/* Frees a table and its items, which came from ppi_table_add_new. */
void ppi_table_free(struct ppi_table *table);
