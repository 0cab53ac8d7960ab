/* Opens, starts, quiesces and closes a port. */
#include "action.h"
#include "blocking.h"
#include "module.h"

#include <time.h>

static PyObject *open_port(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *settings;
    struct port *port = PyArg_ParseTuple(arguments, "s", &settings) ? object_new(port_type) : NULL;
    if (!port)
        return NULL;
    port->forks = fork_count;
    port->actions = PyList_New(0);
    port->exceptions = PyList_New(0);
    port->postponed = PyList_New(0);
    const pp_status status = port->actions && port->exceptions && port->postponed
                                 ? pp_open(settings, &port->library)
                                 : PP_ERR_MEMORY;
    if (status == PP_OK)
        return Py_NewRef((PyObject *)port);
    Py_DECREF((PyObject *)port);
    return raise_status(status);
}

/* ---- Starting ---- */

struct start {
    struct port *port;
    int rank, size;
    PyObject *exchange; /* NULL for pp_start. */
};

static bool copy_exchanged(PyObject *result, void *everyones, size_t size)
{
    Py_buffer view;
    if (!view_take(&view, result, FOR_READING))
        return false;
    const bool fits = (size_t)view.len == size;
    if (fits)
        memcpy(everyones, view.buf, size);
    else
        raise_message(PP_ERR_ARGUMENT, "the exchange returned %zd bytes, and not %zu", view.len,
                      size);
    PyBuffer_Release(&view);
    return fits;
}

static pp_status run_exchange(const void *mine, void *everyones, size_t size, void *user)
{
    const struct start *start = user;
    const struct callback callback = callback_begin(start->port);
    /* The format "y#" would fail on Python 3.11 in an extension that a later Python has built. */
    PyObject *result = PyObject_CallFunction(start->exchange, "N",
                                             PyBytes_FromStringAndSize(mine, (Py_ssize_t)size));
    const bool is_done = result && copy_exchanged(result, everyones, size * (size_t)start->size);
    if (!is_done)
        port_report(start->port);
    Py_XDECREF(result);
    callback_end(callback, false);
    return is_done ? PP_OK : PP_ERR_BOOTSTRAP;
}

static pp_status call_start(pp_port *library, void *argument)
{
    struct start *start = argument;
    return start->exchange ? pp_start_with(library, start->rank, start->size, run_exchange, start)
                           : pp_start(library);
}

static PyObject *start_port(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct start start = {0};
    if (!PyArg_ParseTuple(arguments, "O&|iiO", convert_port, &start.port, &start.rank, &start.size,
                          &start.exchange) ||
        !port_block(start.port, call_start, &start, RAISE_ALL))
        return NULL;
    return Py_NewRef(Py_None);
}

static PyObject *identity(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    if (!convert_port(object, &port) || !port_use(port))
        return NULL;
    return Py_BuildValue("ii", pp_rank(port->library), pp_size(port->library));
}

/* ---- Waiting for traffic to end ---- */

static PyObject *none_or_unseen_error(struct port *port)
{
    PyObject *error = port->unseen_error;
    if (!error)
        return Py_NewRef(Py_None);
    port->unseen_error = NULL;
    exception_raise(error);
    return NULL;
}

static pp_status call_quiesce(pp_port *library, void *unused)
{
    (void)unused;
    return pp_quiesce(library);
}

static PyObject *quiesce(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    return convert_port(object, &port) && port_block(port, call_quiesce, NULL, RAISE_ALL)
               ? none_or_unseen_error(port)
               : NULL;
}

static pp_status call_flush(pp_port *library, void *unused)
{
    (void)unused;
    return pp_flush(library);
}

static PyObject *flush(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    return convert_port(object, &port) && port_block(port, call_flush, NULL, RAISE_ALL)
               ? Py_NewRef(Py_None)
               : NULL;
}

/* ---- Closing ---- */

struct ending {
    bool is_collective;
    int timeout_ms;
};

static pp_status call_close(pp_port *library, void *argument)
{
    const struct ending *ending = argument;
    return ending->is_collective ? pp_close(library) : pp_leave(library, ending->timeout_ms);
}

/* Ends the other threads' calls. A thread that is running a handler takes as long as that does. */
static bool await_other_threads(struct port *port, int timeout_ms)
{
    enum { LEAST_PATIENCE_MS = 2000 };
    const deadline time = deadline_after(
        timeout_ms < 0 || timeout_ms > LEAST_PATIENCE_MS ? timeout_ms : LEAST_PATIENCE_MS);
    while (port->threads_inside > 0) {
        if (milliseconds_until(time) == 0) {
            raise_message(PP_ERR_TIMEOUT, "the port stays open, because a handler has not "
                                          "returned on another thread");
            return false;
        }
        pp_wake(port->library);
        pp_interrupt(port->library);
        PyThreadState *state = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
        PyEval_RestoreThread(state);
        if (PyErr_CheckSignals() < 0)
            return false;
    }
    return true;
}

static void empty(PyObject *list)
{
    PyList_SetSlice(list, 0, PY_SSIZE_T_MAX, NULL);
}

/* No later call can raise the exceptions that are left, so the one that is raised counts them. */
static void note_further_exceptions(struct port *port)
{
    const Py_ssize_t count = PyList_Size(port->exceptions);
    if (count == 0 || !PyErr_Occurred())
        return;
    PyObject *exception = exception_take();
    PyObject *note = PyUnicode_FromFormat("Handlers raised %zd more, of which the next is %R",
                                          count, PyList_GetItem(port->exceptions, 0));
    Py_XDECREF(note ? PyObject_CallMethod(exception, "add_note", "N", note) : NULL);
    empty(port->exceptions);
    exception_raise(exception);
}

static PyObject *end_port(struct port *port, struct ending ending)
{
    if (port->phase != OPEN || port->forks != fork_count)
        return Py_NewRef(Py_None);
    Py_CLEAR(port->on_use);
    if (!port_use_to_block(port) || (ending.is_collective && !port_resume(port)) || !port_use(port))
        return NULL;
    port->phase = AWAITING_THREADS;
    if (!await_other_threads(port, ending.timeout_ms)) {
        port->phase = OPEN;
        return NULL;
    }
    /* Once the port is closing, nobody could answer them, and their callers might never close. */
    parcels_refuse_deferred(port);
    port->phase = CLOSING;
    const pp_status status = call_interruptibly(port, call_close, &ending);
    port->phase = CLOSED;
    port->library = NULL;

    /* Finalizers may call the library, so the error message is taken before they run. */
    PyObject *result =
        finish_blocking_call(port, status, RAISE_ALL) ? none_or_unseen_error(port) : NULL;
    note_further_exceptions(port);
    for (Py_ssize_t i = 0; i < PyList_Size(port->actions); i++)
        action_drop_callables((struct action *)PyList_GetItem(port->actions, i));
    empty(port->actions);
    empty(port->postponed);
    Py_DECREF((PyObject *)port);
    return result;
}

static PyObject *close_port(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    return convert_port(object, &port) ? end_port(port, (struct ending){true, -1}) : NULL;
}

static PyObject *leave(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    int timeout_ms;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_port, &port, convert_timeout, &timeout_ms))
        return NULL;
    return end_port(port, (struct ending){false, timeout_ms});
}

static PyObject *is_closed(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    if (!convert_port(object, &port))
        return NULL;
    return PyBool_FromLong(port->phase == CLOSED || port->forks != fork_count);
}

static PyObject *require_may_block(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    return convert_port(object, &port) && port_use_to_block(port) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *abort_job(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    int code;
    if (PyArg_ParseTuple(arguments, "O&i", convert_port, &port, &code) && port_use(port))
        pp_abort(port->library, code);
    return NULL;
}

PyMethodDef life_cycle_functions[] = {
    {"open", open_port, METH_VARARGS, NULL},
    {"start", start_port, METH_VARARGS, NULL},
    {"identity", identity, METH_O, NULL},
    {"quiesce", quiesce, METH_O, NULL},
    {"flush", flush, METH_O, NULL},
    {"close", close_port, METH_O, NULL},
    {"leave", leave, METH_VARARGS, NULL},
    {"is_closed", is_closed, METH_O, NULL},
    {"require_may_block", require_may_block, METH_O, NULL},
    {"abort", abort_job, METH_VARARGS, NULL},
    {0},
};
