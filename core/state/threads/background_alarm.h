/* The alarm that wakes the background thread for a lane, and the requests that the thread leaves
 * for the program's threads. core/engine/background.c is the thread's own side. */
#pragma once

#include "base/units.h"
#include "core/state/peer.h"

/* How often the background thread checks a lane that the program is using. */
#define PPI_BACKGROUND_PERIOD PPI_MILLISECOND
/* The period for a lane whose program is outside the library while a transfer is under way. */
#define PPI_BACKGROUND_SHORT_PERIOD (200 * PPI_MICROSECOND)
/* The longest that a check or a flush is put off. */
#define PPI_MAX_BACK_OFF (50 * PPI_MILLISECOND)

/* The bits of a lane's `requests`. The next thread that takes the lane's lock serves them. */
enum { PPI_WANTS_ALARM = 1, PPI_WANTS_FLUSH = 2, PPI_WANTS_LATE_ALARM = 4 };

void ppi_background_serve_requests(pp_port *lane);

/* Has the background thread sleep with no period, and the program's next call set the alarm. */
void ppi_background_park(pp_port *lane, uint64_t now);
/* Puts off the next flush of a program that keeps sending, by a multiple of the time since
 * `began`. */
void ppi_background_back_off(pp_port *lane, uint64_t began);

/* A thread that holds the lock calls this before it sleeps on the lane. */
void ppi_background_note_sleep(pp_port *lane);
/* Any thread calls this after it has given the lane work without taking the lock. */
void ppi_background_note_work_item(pp_port *lane);
void ppi_background_end_quiet(pp_port *lane);

/* Whatever begins a transfer lists its peer as active, so that unfinished work is found without a
 * walk over all peers. core/engine/work_left.c drops a peer from the list once its work is done. */
static inline void ppi_note_activity(struct ppi_peer *peer)
{
    if (ppi_is_listed(&peer->active_node))
        return;
    ppi_list_append(&peer->lane->active, &peer->active_node);
    ppi_background_end_quiet(peer->lane);
}
