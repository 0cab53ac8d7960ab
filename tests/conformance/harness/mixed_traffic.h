/* Traffic of every kind, for tests that are about something else. */
#pragma once

#include "region.h"

/* In place of `start_linked`. */
void start_for_mixed_traffic(void);

/* Every rank calls it, and sends the next rank parcels and calls on each path, makes each kind of
 * access to each kind of memory, and joins a collective. All is checked. `meanwhile`, which may be
 * NULL, runs a few times with transfers under way. Returns the count of failovers before the
 * regions are withdrawn, since a withdrawal closes the links of a rank that is slow to answer. */
uint64_t run_mixed_traffic(void (*meanwhile)(void));
