/* A backlog holds the connections that a listener has accepted and whose request has yet to arrive.
 * It decides how many there may be and how long each may stay, so that port scanners and half-sent
 * requests can neither use up descriptors nor hold up a rank. A rank whose connection is dropped
 * connects again. */
#pragma once

#include <stdint.h>

#include "base/list.h"

/* The owner's record of a connection begins with this. */
struct ppi_backlog_entry {
    struct ppi_list node;
    uint64_t evictable_at; /* From this time on, it may be dropped to make room for another. */
};

struct ppi_backlog {
    struct ppi_list entries; /* In the order of `evictable_at`. */
    size_t count, capacity;
};

void ppi_backlog_init(struct ppi_backlog *backlog, size_t capacity);
/* There must be room. A new entry is evictable at once, so silent connections evict only each
 * other, the oldest first. */
void ppi_backlog_add(struct ppi_backlog *backlog, struct ppi_backlog_entry *entry);
void ppi_backlog_remove(struct ppi_backlog *backlog, struct ppi_backlog_entry *entry);
/* Protects a connection that has taken a step of its handshake from eviction, for a while. */
void ppi_backlog_protect(struct ppi_backlog *backlog, struct ppi_backlog_entry *entry);

/* The time from which a connection may be accepted, if need be by evicting another. */
uint64_t ppi_backlog_room_at(const struct ppi_backlog *backlog);
/* The time at which the first entry expires, or PPI_NEVER. */
uint64_t ppi_backlog_deadline(const struct ppi_backlog *backlog);
/* The entry that the owner should drop now, or NULL. That is an entry that has expired or, with
 * `needs_room`, the first that is evictable. */
void *ppi_backlog_victim(const struct ppi_backlog *backlog, bool needs_room);

static inline bool ppi_backlog_is_full(const struct ppi_backlog *backlog)
{
    return backlog->count == backlog->capacity;
}
