/* Makes progress on a port, with the GIL released, and checks for signals in between. */
#pragma once

#include "port.h"

/* A time of the monotonic clock, in milliseconds. */
typedef int64_t deadline;
#define NO_DEADLINE INT64_MAX

deadline deadline_after(int timeout_ms);
/* Returns -1 for NO_DEADLINE. */
int milliseconds_until(deadline time);

/* These two go around each call on the port that may block or run callbacks. */
void port_enter(struct port *port, enum gil_mode mode);
void port_leave(struct port *port);

/* Runs the postponed handlers. Returns false if it has raised. */
bool port_resume(struct port *port);

/* Waits for one event, but not for long. Returns 1 after an event, 0 after none, and -1 if it has
 * raised. */
int port_step(struct port *port, deadline time, enum raising raising);

/* For a call that may return PP_AGAIN. Waits for an event, and returns true if the call is to be
 * made again. If it has raised, it makes `*status` a failure. */
bool port_awaits_room(struct port *port, pp_status *status, deadline time);

extern PyMethodDef progress_functions[];
