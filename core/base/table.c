/* Grows a table by doubling, so that a chain holds one entry on average. */
#include "core/base/table.h"

#include <stdlib.h>

enum { FEWEST_BUCKETS = 8, MOST_BUCKETS = 1 << 30 };

static struct ppi_entry **bucket_of(const struct ppi_table *table, uint64_t key)
{
    return &table->buckets[key & (table->bucket_count - 1)];
}

static void chain(struct ppi_table *table, struct ppi_entry *entry)
{
    struct ppi_entry **bucket = bucket_of(table, entry->key);
    entry->next = *bucket;
    *bucket = entry;
}

/* Without memory the chains only get longer. */
static void grow(struct ppi_table *table)
{
    const struct ppi_table old = *table;
    uint32_t count = old.buckets ? 2 * old.bucket_count : FEWEST_BUCKETS;
    struct ppi_entry **buckets = calloc(count, sizeof(struct ppi_entry *));
    if (!buckets)
        return;
    *table = (struct ppi_table){buckets, count, old.count};
    for (uint32_t i = 0; old.buckets && i < old.bucket_count; i++)
        for (struct ppi_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            chain(table, entry);
        }
    free(old.buckets);
}

bool ppi_table_add(struct ppi_table *table, struct ppi_entry *entry)
{
    if (table->count >= table->bucket_count && table->bucket_count < MOST_BUCKETS)
        grow(table);
    if (!table->buckets)
        return false;
    chain(table, entry);
    table->count++;
    return true;
}

void ppi_table_remove(struct ppi_table *table, const struct ppi_entry *entry)
{
    struct ppi_entry **place = bucket_of(table, entry->key);
    while (*place != entry)
        place = &(*place)->next;
    *place = entry->next;
    table->count--;
}

void ppi_table_empty(struct ppi_table *table, void (*dispose)(void *item, void *context),
                     void *context)
{
    for (uint32_t i = 0; i < table->bucket_count; i++)
        while (table->buckets[i])
            dispose(table->buckets[i], context);
    free(table->buckets);
    *table = (struct ppi_table){0};
}
