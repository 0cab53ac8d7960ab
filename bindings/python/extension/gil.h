/* Hands the GIL between a call into the library and the callbacks that the call runs.
 *
 * A thread may call the library while it holds the GIL, if the call does not block. That cannot
 * deadlock, because the library holds no lock while a callback waits for the GIL. */
#pragma once

#include "binding.h"

struct port;

enum gil_mode {
    GIL_HELD, /* For a call that runs callbacks, but does not block. */
    /* For pp_wait, which returns after the round that has its first event. So the first callback
     * keeps the GIL, and a stream of parcels takes it once for each round. */
    GIL_RELEASED_UNTIL_EVENT,
    GIL_RELEASED,
};

/* These two go around each call that may block or run callbacks. A callback makes no such call. */
void gil_enter_library(enum gil_mode mode);
void gil_leave_library(void);

struct callback {
    PyGILState_STATE gil;
    bool is_on_progress_thread;
};

/* These two go around the work of each callback, which holds the GIL in between. A placer is the
 * only callback that is no event. */
struct callback callback_begin(struct port *port);
void callback_end(struct callback callback, bool is_event);

/* The port whose callback this thread is running, or NULL. */
struct port *callback_port(void);
/* Whether this thread is running a callback, and belongs to the library. */
bool is_progress_thread(void);
