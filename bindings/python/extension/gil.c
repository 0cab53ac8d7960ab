/* Hands the GIL between a call into the library and the callbacks that the call runs. */
#include "gil.h"

static _Thread_local struct {
    bool is_in_library;
    enum gil_mode mode;
    PyThreadState *released; /* NULL while this thread holds the GIL. */
    struct port *callback_port;
} thread;

static void take_gil_back(void)
{
    PyThreadState *state = thread.released;
    thread.released = NULL;
    if (state)
        PyEval_RestoreThread(state);
}

void gil_enter_library(enum gil_mode mode)
{
    thread.is_in_library = true;
    thread.mode = mode;
    if (mode != GIL_HELD)
        thread.released = PyEval_SaveThread();
}

void gil_leave_library(void)
{
    take_gil_back();
    thread.is_in_library = false;
}

struct callback callback_begin(struct port *port)
{
    thread.callback_port = port;
    if (!thread.is_in_library)
        return (struct callback){PyGILState_Ensure(), true};
    take_gil_back();
    return (struct callback){0};
}

void callback_end(struct callback callback, bool is_event)
{
    thread.callback_port = NULL;
    if (callback.is_on_progress_thread)
        PyGILState_Release(callback.gil);
    else if (thread.mode == GIL_RELEASED_UNTIL_EVENT && is_event)
        thread.mode = GIL_HELD;
    else if (thread.mode != GIL_HELD)
        thread.released = PyEval_SaveThread();
}

struct port *callback_port(void)
{
    return thread.callback_port;
}

bool is_progress_thread(void)
{
    return thread.callback_port && !thread.is_in_library;
}
