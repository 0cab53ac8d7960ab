/* The records that core/state/threads/ keeps in each lane. */
#pragma once

#include "base/list.h"
#include "base/log.h"
#include <stdatomic.h>

/* Work that any thread leaves for a lane's next progress round. It is embedded in its owner, who
 * leaves it alone from when it is posted until it runs. */
struct ppi_work_item {
    struct ppi_work_item *next;
    /* Runs inside a progress round, so it may run callbacks. */
    void (*run)(pp_port *lane, struct ppi_work_item *item);
    bool only_sends; /* It runs no callback, so the background thread may run it. */
};

/* The threads that sleep on a lane. Each mask has one bit for each wake-up descriptor.
 * Owner: core/state/threads/. */
struct ppi_sleepers {
    uint64_t unwoken;      /* The sleepers that nobody has woken yet. */
    uint64_t taken;        /* The descriptors that threads are using. */
    int last_wake_fd;      /* The highest descriptor that the waiter has made. */
    int spinners;          /* Threads that wait on this lane alone, and are awake. */
    bool is_wakeup_due;    /* Something happened that a sleeper may be waiting for. */
    uint64_t latest_alarm; /* By this time every sleeper wakes for the lane's timers. */
};

/* When the background thread next checks the lane.
 * Owner: core/state/threads/background_alarm, core/engine/background. */
struct ppi_background {
    atomic_uint requests;
    atomic_bool is_quiet; /* The program is polling and has nothing unsent, so checks are rarer. */
    /* Only the background thread uses these: the sum of the lane's rounds and parcels, and when the
     * thread first saw that sum. */
    uint64_t activity_seen, activity_time;
    /* The rest is under the lane's lock. */
    uint64_t rounds_seen, parcels_seen; /* The lane's counts at the last check. */
    uint64_t parked_at, back_off_until;
    bool watches_rails;
    bool may_cancel_alarm; /* The alarm is set, and the thread has made no check since. */
};

/* What progress rounds without callbacks have left for the program's next round.
 * Owner: core/state/threads/postponed, core/state/lane. */
struct ppi_postponed {
    bool is_collecting; /* A round without callbacks is under way. */
    struct ppi_list input, peers;
    struct ppi_work_item *work_items, *last_item;
    int events;
    struct ppi_log_lines log_lines;
};
