/* Background progress: a thread of the library finishes a lane's sends once the program has left
 * the library. It runs no callback; postponed.h has what it leaves for the program. */
#pragma once

#include "core/state/job.h"

/* What ends the background thread's next sleep for one lane, besides that lane's alarm. */
struct ppi_background_sleep {
    uint64_t deadline;
    bool watches_rails;
};

/* Does what is due on the lane, and never waits for the lane's lock. The background thread calls
 * this once at the start, and then whenever the returned sleep ends. The thread clears the lane's
 * alarm before each call. */
struct ppi_background_sleep ppi_background_run(pp_port *lane);

/* Sends the lane's open frames at process exit, unless a thread is inside the library. */
void ppi_background_flush(pp_port *lane);
