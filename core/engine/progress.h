/* Progress rounds: each does once whatever a lane has to do. */
#pragma once

#include "core/state/job.h"

/* Runs callbacks, and leaves their number in lane->events. Returns whether anything happened, even
 * if the program saw none of it. The caller holds the lock, and is not in a callback. Does nothing
 * while another thread is in a round. */
bool ppi_progress_round(pp_port *lane);

/* Like ppi_progress_round, but postpones whatever may run a callback. No round may be under way. */
bool ppi_progress_without_callbacks(pp_port *lane);
/* The same for a brief spin. It leaves out idle rails and link changes, which cost system calls. */
void ppi_poll_without_callbacks(pp_port *lane);
