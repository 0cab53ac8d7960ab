/* What the core asks of the system, for each lane: the time, and a way to sleep. */
#ifndef PPI_WAITER_H
#define PPI_WAITER_H

#include <stdbool.h>

#include <parcelport.h>

/* Each thread that sleeps on a lane has a bell to itself. A waiter starts with bell 0. */
enum { PPI_NO_WAKE_FD = -1, PPI_EVENT_LOOP_WAKE_FD = 63 };
#define PPI_ALL_WAKE_FDS UINT64_MAX

/* What a sleeper listens to on one lane. */
struct ppi_sleeper {
    pp_port *lane;
    int wake_fd;
    bool ignores_rails;  /* To the rails. */
    const bool *watches; /* Which rails, by index. NULL for all. */
    uint64_t silent;     /* A sleep may set the bit of each rail that it watched in vain. */
};

/* An implementation's own waiter begins with this. */
struct ppi_waiter {
    const struct ppi_waiter_ops *ops;
    bool can_fence;
};

struct ppi_waiter_ops {
    uint64_t (*now)(void);
    /* A cheaper clock, of which only this is known: it changes every few milliseconds. */
    uint64_t (*tick)(void);
    /* Nearly as cheap, for short spans. It may run at half or twice the speed of `now`, or jump. */
    uint64_t (*fast_clock)(void);

    /* Until a rail has work, a bell rings, or the deadline. May return sooner. Needs no lock. */
    void (*sleep)(struct ppi_sleeper *sleepers, int count, uint64_t deadline);
    /* Rings those in the mask. Safe from any thread, and in a signal handler. */
    void (*wake)(struct ppi_waiter *waiter, uint64_t wake_fds);
    /* They are added in order. False if there can be no more. */
    bool (*add_wake_fd)(struct ppi_waiter *waiter, int wake_fd);
    /* Only if `can_fence`. Has every thread of the process pass a full memory fence. */
    void (*fence_all_threads)(void);

    /* Has the background thread check the lane at this time, which replaces any earlier one and may
     * be PPI_NEVER. Safe from any thread. Called only once that thread has checked the lane. */
    void (*set_alarm)(struct ppi_waiter *waiter, uint64_t time);

    /* A descriptor that is readable when `sleep` with PPI_EVENT_LOOP_WAKE_FD would return, or -1
     * with an error set. */
    int (*fd)(pp_port *lane);
    /* Silences its bell, and sets the descriptor's deadline. */
    pp_status (*arm)(pp_port *lane, uint64_t deadline);

    void (*destroy)(struct ppi_waiter *waiter);
};

#endif
