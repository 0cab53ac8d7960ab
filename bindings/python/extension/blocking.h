/* Runs the library's calls that block until they are done, so that Ctrl-C can end them. */
#pragma once

#include "progress.h"

typedef pp_status (*blocking_call)(pp_port *library, void *argument);

/* Makes the call with the GIL released. The caller has checked that it may use the port. */
pp_status call_interruptibly(struct port *port, blocking_call call, void *argument);

/* Raises whatever has most to say about how the call ended: a signal handler, a callback, or the
 * call's status. Returns false if it has raised. */
bool finish_blocking_call(struct port *port, pp_status status, enum raising raising);

/* The checks before a blocking call, and both functions above. */
bool port_block(struct port *port, blocking_call call, void *argument, enum raising raising);
