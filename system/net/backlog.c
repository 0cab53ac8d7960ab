/* Keeps a listener's unauthenticated connections in the order in which they are to be dropped. */
#include "system/net/backlog.h"

#include <assert.h>

#include "system/deadline.h"

/* How long a connection is protected after each step of its handshake. */
#define PROTECTION (2 * PPI_SECOND)
/* How long an evictable connection stays if no other connection needs its place. */
#define EXPIRY (3 * PPI_SECOND)

void ppi_backlog_init(struct ppi_backlog *backlog, size_t capacity)
{
    *backlog = (struct ppi_backlog){.capacity = capacity};
    ppi_list_init(&backlog->entries);
}

void ppi_backlog_add(struct ppi_backlog *backlog, struct ppi_backlog_entry *entry)
{
    assert(!ppi_backlog_is_full(backlog));
    entry->evictable_at = ppi_clock_now();
    struct ppi_backlog_entry *later = ppi_list_first(&backlog->entries);
    while (later && later->evictable_at <= entry->evictable_at)
        later = ppi_list_after(&backlog->entries, later);
    ppi_list_append(later ? &later->node : &backlog->entries, &entry->node);
    backlog->count++;
}

void ppi_backlog_remove(struct ppi_backlog *backlog, struct ppi_backlog_entry *entry)
{
    assert(backlog->count > 0 && ppi_is_listed(&entry->node));
    ppi_list_remove(&entry->node);
    backlog->count--;
}

void ppi_backlog_protect(struct ppi_backlog *backlog, struct ppi_backlog_entry *entry)
{
    entry->evictable_at = ppi_deadline_in(PROTECTION);
    ppi_list_move(&backlog->entries, &entry->node);
}

uint64_t ppi_backlog_room_at(const struct ppi_backlog *backlog)
{
    const struct ppi_backlog_entry *first = ppi_list_first(&backlog->entries);
    return first && ppi_backlog_is_full(backlog) ? first->evictable_at : 0;
}

uint64_t ppi_backlog_deadline(const struct ppi_backlog *backlog)
{
    const struct ppi_backlog_entry *first = ppi_list_first(&backlog->entries);
    return first ? first->evictable_at + EXPIRY : PPI_NEVER;
}

void *ppi_backlog_victim(const struct ppi_backlog *backlog, bool needs_room)
{
    struct ppi_backlog_entry *first = ppi_list_first(&backlog->entries);
    const bool is_due = first && ppi_clock_now() >= first->evictable_at + (needs_room ? 0 : EXPIRY);
    return is_due ? first : NULL;
}
