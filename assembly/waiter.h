/* A lane's clock and sleep, on Linux. */
#ifndef PPI_SYSTEM_WAITER_H
#define PPI_SYSTEM_WAITER_H

#include "core/interfaces/waiter.h"

pp_status ppi_waiter_open(pp_port *lane);

/* For the background thread. The first makes the alarm, or is false with errno set. The second is
 * its descriptor, which is readable from the time that it was set to until it is cleared. */
bool ppi_waiter_add_alarm(pp_port *lane);
int ppi_waiter_alarm(const pp_port *lane);
void ppi_waiter_clear_alarm(const pp_port *lane);

#endif
