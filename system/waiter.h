/* A lane's clock and sleep, on Linux. */
#ifndef PPI_SYSTEM_WAITER_H
#define PPI_SYSTEM_WAITER_H

#include "core/waiter.h"

pp_status ppi_waiter_open(pp_port *lane);

#endif
