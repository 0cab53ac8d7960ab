/* Making progress until something is true, asleep when there is none to make. */
#ifndef PPI_WAIT_H
#define PPI_WAIT_H

#include "core/job.h"

/* Asked after every pass, on the waiting thread and with the lane's lock, so it may also start
 * work. Only a change to that lane, or its bells, makes a sleeper ask again. */
typedef bool (*ppi_condition)(void *context);

/* Drives the lane, or all of them on the thread that is lane->driver_of_all. It is called and
 * returns with the lane's lock, which it lets go meanwhile. Not from inside a callback. */
void ppi_block(pp_port *lane, ppi_condition is_over, void *context);
/* The same, driving `lanes` as well. They may include `lane`. */
void ppi_block_driving(pp_port *lane, pp_port *const *lanes, int count, ppi_condition is_over,
                       void *context);

/* Drives one lane, with its lock, for one pass at least. False if the time ran out. */
bool ppi_wait_for(pp_port *lane, uint64_t timeout, bool may_spin, ppi_condition is_over,
                  void *context);

/* What a progress thread is to do. */
struct ppi_duty {
    pp_port *const *lanes;
    int lane_count;
    const bool *watches; /* The rails that wake it, by index. Other threads must watch the rest. */
    const atomic_bool *must_stop; /* Whoever sets it rings the lanes' bells. */
};

/* Called with no lock. */
void ppi_do_duty(const struct ppi_duty *duty);

#endif
