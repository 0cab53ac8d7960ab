/* The two processes of a contender. They keep in step through a page of their own, so that the
 * library under test carries nothing but the work. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* For processes that a launcher started. `broadcast` copies the leader's bytes to the others. */
void pair_up(bool leads, void (*broadcast)(void *data, size_t size));

/* For a library with no launcher: becomes two processes. Returns the other's id. */
int pair_fork(void);
/* Ends a forked pair, with a failure if either has failed. */
int pair_join(void);

bool pair_leads(void);

/* Trades up to PAIR_MOST_SWAPPED bytes, asleep until the other process calls too. Returns the
 * other's bytes, which last until the next call. */
enum { PAIR_MOST_SWAPPED = 4096 };
const void *pair_swap(const void *data, size_t size);

/* Spins until both have come, calling `meanwhile` unless it is NULL. Returns the leader's value. */
long pair_meet(long value, void (*meanwhile)(void));

/* Passes a cache line to the other process and back. */
void pair_bounce_line(long count);
