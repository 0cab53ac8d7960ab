/* What the core asks of the system, for each lane: the time, and a way to sleep. */
#ifndef PPI_WAITER_H
#define PPI_WAITER_H

#include <parcelport.h>

/* An implementation's own waiter begins with this. */
struct ppi_waiter {
    const struct ppi_waiter_ops *ops;
};

struct ppi_waiter_ops {
    uint64_t (*now)(void);
    /* A cheaper clock, of which only this is known: it changes every few milliseconds. */
    uint64_t (*tick)(void);

    /* Until a rail of one of the lanes has work, a wake, or the deadline. May return sooner. */
    void (*sleep)(pp_port *const *lanes, int count, uint64_t deadline);
    /* Safe from any thread, and in a signal handler. */
    void (*wake)(struct ppi_waiter *waiter);

    /* A descriptor that is readable when `sleep` would return, or -1 with an error set. */
    int (*fd)(pp_port *lane);
    /* Forgets earlier wakes, and sets the descriptor's deadline. */
    pp_status (*arm)(pp_port *lane, uint64_t deadline);

    void (*destroy)(struct ppi_waiter *waiter);
};

#endif
