/* Implements the core's waiter interface on Linux: a lane's clocks, sleep and wake-ups. */
#pragma once

#include "core/interfaces/waiter.h"

pp_status ppi_waiter_open(pp_port *lane);

/* Makes the lane's alarm: a timerfd that the core sets to wake the background thread. Returns the
 * descriptor, which the waiter owns, or -1 with errno set. */
int ppi_waiter_add_alarm(pp_port *lane);
