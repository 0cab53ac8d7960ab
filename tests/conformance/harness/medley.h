/* Traffic of every kind, for tests that are about something else. */
#ifndef CONFORMANCE_MEDLEY_H
#define CONFORMANCE_MEDLEY_H

#include "region.h"

/* In place of `start_linked`. */
void start_for_medley(void);

/* Every rank calls it, and sends the next rank parcels and calls on each path, makes each kind of
 * access to each kind of memory, and joins a collective. All is checked. `meanwhile`, which may be
 * NULL, runs a few times with transfers under way. */
void play_medley(void (*meanwhile)(void));

#endif
