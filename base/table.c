/* Linear hashing: a table grows by one bucket at a time, so that a chain holds one entry on average
 * and no addition has to move all the entries. */
#include "base/table.h"

#include <stdlib.h>

#include "base/bytes.h"

enum { MIN_BUCKETS = 8, MAX_BUCKETS = 1 << 30 };

static void chain(struct ppi_table *table, struct ppi_entry *entry)
{
    struct ppi_entry **bucket = ppi_table_bucket(table, entry->key);
    entry->next = *bucket;
    *bucket = entry;
}

/* If memory has run out, the split is skipped and the chains only get longer. */
static void split_bucket(struct ppi_table *table)
{
    if (!ppi_array_make_room(&table->buckets, table->bucket_count, sizeof(struct ppi_entry *)))
        return;
    if (table->bucket_count == table->capacity)
        table->capacity *= 2;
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

void *ppi_table_add_new(struct ppi_table *table, uint64_t key, size_t size)
{
    struct ppi_entry *entry = calloc(1, size);
    if (entry)
        entry->key = key;
    if (entry && ppi_table_add(table, entry))
        return entry;
    free(entry);
    return NULL;
}

void ppi_table_remove(struct ppi_table *table, const struct ppi_entry *entry)
{
    for (struct ppi_entry **place = ppi_table_bucket(table, entry->key); *place;
         place = &(*place)->next)
        if (*place == entry) {
            *place = entry->next;
            table->count--;
            return;
        }
}

void *ppi_table_drain(struct ppi_table *table)
{
    for (; table->drained < table->bucket_count; table->drained++) {
        struct ppi_entry *entry = table->buckets[table->drained];
        if (entry) {
            ppi_table_remove(table, entry);
            return entry;
        }
    }
    free(table->buckets);
    *table = (struct ppi_table){0};
    return NULL;
}

void ppi_table_free(struct ppi_table *table)
{
    for (void *item; (item = ppi_table_drain(table));)
        free(item);
}
