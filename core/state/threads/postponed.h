/*
 * The work that a progress round without callbacks, such as the background thread's, leaves for the
 * program's next round.
 *
 * That round takes the work in order of arrival, before it polls a rail. So to the rest of the
 * core, a postponed frame is simply one that has not been read yet.
 */
#pragma once

#include "core/state/peer.h"

typedef void (*ppi_resume)(struct ppi_peer *peer, const void *bytes, size_t size);

void ppi_postponed_init(pp_port *lane);

/* Copies the bytes, and later calls `resume` with the copy, which is aligned to 8, even if the peer
 * is lost by then. Returns false if memory has run out. */
bool ppi_postpone(struct ppi_peer *peer, ppi_resume resume, const void *bytes, size_t size);
/* Has the program's next round schedule all of the peer's work. */
void ppi_postpone_peer(struct ppi_peer *peer);
void ppi_postpone_work_item(pp_port *lane, struct ppi_work_item *item);

/* Whether any work is postponed for the program's next round. */
static inline bool ppi_has_postponed(const pp_port *lane)
{
    const struct ppi_postponed *postponed = &lane->postponed;
    return !ppi_list_is_empty(&postponed->input) || !ppi_list_is_empty(&postponed->peers) ||
           postponed->work_items || postponed->events > 0 || postponed->log_lines.first ||
           !ppi_list_is_empty(&lane->timers.overdue);
}

/* Does the postponed work. It is called in a round that may run callbacks. */
void ppi_postponed_run(pp_port *lane);

/* Whether frames or signals have come that the program has yet to read. */
static inline bool ppi_has_postponed_input(const pp_port *lane)
{
    return !ppi_list_is_empty(&lane->postponed.input);
}

/* Postpones this thread's lines for the log handler, until ppi_log_postpone_to(NULL). */
static inline void ppi_postpone_log(pp_port *lane)
{
    ppi_log_postpone_to(&lane->postponed.log_lines);
}

/* These calls surround a round without callbacks. That round's `events` tell of room for a call
 * that had returned PP_AGAIN, and the program's next round reports them. */
static inline void ppi_postponing_begin(pp_port *lane)
{
    assert(!ppi_is_postponing(lane) && !ppi_is_polled(lane));
    lane->postponed.is_collecting = true;
}

static inline void ppi_postponing_end(pp_port *lane, int events)
{
    lane->postponed.events += events;
    lane->postponed.is_collecting = false;
}
