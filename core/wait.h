/* Making progress until something is true, asleep when there is none to make. */
#ifndef PPI_WAIT_H
#define PPI_WAIT_H

#include "core/job.h"

/* Asked after every pass, so it may also start work. */
typedef bool (*ppi_condition)(void *context);

/* Drives the lane, or all of them if lane->drives_all. Not from inside a callback. */
void ppi_block(pp_port *lane, ppi_condition is_over, void *context);

#endif
