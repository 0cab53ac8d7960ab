/* A lane's timers. Setting and cancelling one take constant time, and cannot fail. */
#pragma once

#include <parcelport.h>

#include "base/list.h"

/* A timer is embedded in its owner, who cancels the timer before freeing it. */
struct ppi_timer {
    struct ppi_list node;
    /* Runs in a progress round, after the rails were polled, so it may run callbacks. By then the
     * timer is no longer set. It is never early, and is late by at most one tick of the coarse
     * clock. */
    void (*fire)(pp_port *lane, struct ppi_timer *timer);
    uint64_t step;
    unsigned slot;
    bool runs_in_background; /* `fire` runs no callback, and traffic depends on it. */
};

enum { PPI_TIMER_LEVELS = 8, PPI_TIMER_SLOTS = 64 };

struct ppi_timers {
    size_t count;
    uint64_t step; /* The step up to which the wheel has advanced. */
    uint64_t occupied[PPI_TIMER_LEVELS];
    struct ppi_list overdue; /* Due timers that the background thread left for the program. */
    struct ppi_list slots[PPI_TIMER_LEVELS * PPI_TIMER_SLOTS];
};

static inline void ppi_timer_init(struct ppi_timer *timer,
                                  void (*fire)(pp_port *lane, struct ppi_timer *timer))
{
    ppi_list_init(&timer->node);
    timer->fire = fire;
    timer->runs_in_background = false;
}

static inline bool ppi_timer_is_set(const struct ppi_timer *timer)
{
    return ppi_is_listed(&timer->node);
}

/* `time` is on the clock of ppi_now, and replaces any earlier time. PPI_NEVER cancels the timer. */
void ppi_timer_set(struct ppi_timers *timers, struct ppi_timer *timer, uint64_t time);
/* Does nothing to a timer that is not set. */
void ppi_timer_cancel(struct ppi_timers *timers, struct ppi_timer *timer);

void ppi_timers_init(struct ppi_timers *timers);
/* Returns when ppi_timers_run next has work, which may be before any timer is due, or PPI_NEVER.
 * Overdue timers do not count. */
uint64_t ppi_timers_next(const struct ppi_timers *timers);
/* Fires the timers that are due, passes `lane` to each, and returns whether any fired. A timer that
 * one of them sets for the past waits for the next run. With `in_background`, a timer that lacks
 * `runs_in_background` becomes overdue instead, and fires in the next run without that flag. */
bool ppi_timers_run(struct ppi_timers *timers, uint64_t now, bool in_background, pp_port *lane);
