/* One pass over everything that a lane has to do. */
#ifndef PPI_PROGRESS_H
#define PPI_PROGRESS_H

#include "core/state/job.h"

/* Runs callbacks, and leaves their number in lane->events. Returns whether anything happened, even
 * if the program saw none of it. Not from inside a callback. It does nothing while another
 * thread is in a pass. */
bool ppi_progress_round(pp_port *lane);

/* The same, but it postpones whatever may run a callback, and no pass is under way. */
bool ppi_progress_without_callbacks(pp_port *lane);

#endif
