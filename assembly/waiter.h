/* Implements the core's waiter interface on Linux: a lane's clocks, sleep and wake-ups. */
#ifndef PPI_SYSTEM_WAITER_H
#define PPI_SYSTEM_WAITER_H

#include "core/interfaces/waiter.h"

pp_status ppi_waiter_open(pp_port *lane);

/* A lane's alarm is a timerfd that wakes the background thread. It is readable from the time that
 * it was set to until it is cleared. Adding it returns false, with errno set, on failure. */
bool ppi_waiter_add_alarm(pp_port *lane);
int ppi_waiter_alarm(const pp_port *lane);
void ppi_waiter_clear_alarm(const pp_port *lane);

#endif
