/* The waiter: the clocks and the means of sleeping that the system layer gives each lane. */
#pragma once

#include <stdbool.h>

#include <parcelport.h>

/* Each thread that sleeps on a lane has a wake-up descriptor of its own, named by an index from 0
 * to 63. A new waiter has only descriptor 0. */
enum { PPI_NO_WAKE_FD = -1, PPI_EVENT_LOOP_WAKE_FD = 63 };
#define PPI_ALL_WAKE_FDS UINT64_MAX

/* What one sleeping thread waits for on one lane. */
struct ppi_sleeper {
    pp_port *lane;
    int wake_fd;
    bool ignores_rails;  /* Only the wake-up descriptor and the deadline end the sleep. */
    const bool *watches; /* The rails to watch, by index, or NULL for all rails. */
    uint64_t silent;     /* `sleep` may set the bit of each watched rail that had no event. */
};

/* This is the first member of each implementation's waiter. */
struct ppi_waiter {
    const struct ppi_waiter_ops *ops;
    bool can_fence;
};

struct ppi_waiter_ops {
    uint64_t (*now)(void);
    /* A cheaper, coarse clock, which catches up with `now` every few milliseconds. */
    uint64_t (*tick)(void);
    /* A cheap clock for short spans. It may run at half or twice the speed of `now`, or jump. */
    uint64_t (*fast_clock)(void);

    /* Sleeps until a rail has work, a sleeper is woken, or the deadline passes. It may return
     * sooner, and needs no lock. */
    void (*sleep)(struct ppi_sleeper *sleepers, int count, uint64_t deadline);
    /* Lets other threads have the processor. If this is NULL, an oversubscribed job never spins. */
    int (*yield)(void);
    /* Signals the descriptors in the mask. Safe from any thread, and in a signal handler. */
    void (*wake)(struct ppi_waiter *waiter, uint64_t wake_fds);
    /* Creates the descriptor with the next index. Returns false if no more can be created. */
    bool (*add_wake_fd)(struct ppi_waiter *waiter, int wake_fd);
    /* Runs a full memory barrier on every thread of the process, as membarrier(2) does. It requires
     * `can_fence`. */
    void (*fence_all_threads)(void);

    /* Has the background thread check the lane at `time`, which replaces any earlier alarm and may
     * be PPI_NEVER. Safe from any thread, once the background thread has checked the lane for the
     * first time. */
    void (*set_alarm)(struct ppi_waiter *waiter, uint64_t time);

    /* Returns a descriptor that is readable whenever `sleep` with PPI_EVENT_LOOP_WAKE_FD would
     * return. On failure it sets the thread's last error and returns -1. */
    int (*fd)(pp_port *lane);
    /* Clears the event loop's wake-up descriptor, and sets the deadline of `fd`. */
    pp_status (*arm)(pp_port *lane, uint64_t deadline);

    void (*destroy)(struct ppi_waiter *waiter);
};
