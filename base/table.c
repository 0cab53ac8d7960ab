/* Linear hashing: a table grows by one bucket at a time, so that a chain holds one entry on average
 * and no addition has to move all the entries. */
#include "base/table.h"

#include <stdlib.h>

enum { MIN_BUCKETS = 8, MAX_BUCKETS = 1 << 30 };

static void chain(struct ppi_table *table, struct ppi_entry *entry)
{
    struct ppi_entry **bucket = ppi_table_bucket(table, entry->key);
    entry->next = *bucket;
    *bucket = entry;
}

static bool double_capacity(struct ppi_table *table)
{
    struct ppi_entry **buckets =
        reallocarray(table->buckets, 2 * (size_t)table->capacity, sizeof(struct ppi_entry *));
    if (!buckets)
        return false;
    table->buckets = buckets;
    table->capacity *= 2;
    return true;
}

/* If memory has run out, the split is skipped and the chains only get longer. */
static void split_bucket(struct ppi_table *table)
{
    if (table->bucket_count == table->capacity && !double_capacity(table))
        return;
    struct ppi_entry **split = &table->buckets[table->bucket_count - table->capacity / 2];
    struct ppi_entry *entry = *split;
    *split = table->buckets[table->bucket_count++] = NULL;
    for (struct ppi_entry *next; entry; entry = next) {
        next = entry->next;
        chain(table, entry);
    }
}

bool ppi_table_add(struct ppi_table *table, struct ppi_entry *entry)
{
    if (!table->buckets) {
        table->buckets = calloc(MIN_BUCKETS, sizeof(struct ppi_entry *));
        if (!table->buckets)
            return false;
        table->bucket_count = table->capacity = MIN_BUCKETS;
    }
    if (table->count >= table->bucket_count && table->bucket_count < MAX_BUCKETS)
        split_bucket(table);
    chain(table, entry);
    table->count++;
    return true;
}

void ppi_table_remove(struct ppi_table *table, const struct ppi_entry *entry)
{
    struct ppi_entry **place = ppi_table_bucket(table, entry->key);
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
