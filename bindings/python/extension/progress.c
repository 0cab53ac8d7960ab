/* Makes progress on a port, with the GIL released, and checks for signals in between. */
#include "progress.h"

#include <time.h>

#include "action.h"

/* pp_wait goes on after a signal, so this bounds the time until Python's signal handlers run. */
enum { LONGEST_SLEEP_MS = 40 };

static deadline now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (deadline)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

deadline deadline_after(int timeout_ms)
{
    /* The clock is rounded down, and no wait may end early. */
    return timeout_ms < 0 ? NO_DEADLINE : now() + timeout_ms + (timeout_ms > 0);
}

int milliseconds_until(deadline time)
{
    if (time == NO_DEADLINE)
        return -1;
    const deadline left = time - now();
    return left > 0 ? (int)left : 0;
}

void port_enter(struct port *port, enum gil_mode mode)
{
    port->threads_inside++;
    gil_enter_library(mode);
}

void port_leave(struct port *port)
{
    gil_leave_library();
    port->threads_inside--;
}

bool port_resume(struct port *port)
{
    if (!port->is_postponing || port->is_resuming)
        return true;
    bool is_interrupted = false;
    port->is_resuming = true;
    while (!(is_interrupted = port_raise_reported(port, RAISE_INTERRUPTS)) &&
           PyList_Size(port->postponed) > 0) {
        PyObject *next = Py_NewRef(PyList_GetItem(port->postponed, 0));
        PySequence_DelItem(port->postponed, 0);
        action_handle((void *)PyTuple_GetItem(next, 0), (void *)PyTuple_GetItem(next, 1));
        Py_DECREF(next);
    }
    port->is_resuming = false;
    port->is_postponing = is_interrupted;
    return !is_interrupted;
}

static bool raises_after_progress(struct port *port, enum raising raising)
{
    return PyErr_CheckSignals() < 0 || port_raise_reported(port, raising);
}

int port_step(struct port *port, deadline time, enum raising raising)
{
    if (!port_use_to_block(port) || port_raise_reported(port, raising))
        return -1;
    if (port->is_postponing && !port->is_resuming)
        return !port_resume(port) || raises_after_progress(port, raising) ? -1 : 1;

    const int left = milliseconds_until(time);
    port_enter(port, GIL_RELEASED_UNTIL_EVENT);
    const pp_status status =
        pp_wait(port->library, left < 0 || left > LONGEST_SLEEP_MS ? LONGEST_SLEEP_MS : left);
    port_leave(port);
    if (status != PP_OK && status != PP_ERR_TIMEOUT) {
        raise_status(status);
        return -1;
    }
    return raises_after_progress(port, raising) ? -1 : status == PP_OK;
}

static _Thread_local bool may_await_room = true;

bool port_awaits_room(struct port *port, pp_status *status, deadline time)
{
    if (*status != PP_AGAIN)
        return false;
    if (!may_await_room)
        PyErr_SetNone(PyExc_BlockingIOError);
    else if (milliseconds_until(time) == 0)
        raise_message(PP_ERR_TIMEOUT, "the call timed out before there was room to send it");
    else if (port_step(port, time, RAISE_INTERRUPTS) >= 0 && port_use(port))
        return true;
    *status = PP_ERR_CANCELED;
    return false;
}

static PyObject *try_post(PyObject *module, PyObject *post)
{
    (void)module;
    const bool before = may_await_room;
    may_await_room = false;
    PyObject *result = PyObject_CallNoArgs(post);
    may_await_room = before;
    return result;
}

static PyObject *wait_for_event(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    int timeout_ms, outcome;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_port, &port, convert_timeout, &timeout_ms))
        return NULL;
    const deadline time = deadline_after(timeout_ms);
    do
        outcome = port_step(port, time, RAISE_ALL);
    while (outcome == 0 && milliseconds_until(time) != 0);
    return outcome < 0 ? NULL : PyBool_FromLong(outcome);
}

static PyObject *progress(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    if (!convert_port(object, &port) || !port_use(port))
        return NULL;
    if (callback_port())
        return PyLong_FromLong(0);
    const Py_ssize_t resumed = port->is_resuming ? 0 : PyList_Size(port->postponed);
    if (!port_resume(port) || !port_use(port))
        return NULL;
    port_enter(port, GIL_HELD);
    const int events = pp_progress(port->library);
    port_leave(port);
    return port_raise_reported(port, RAISE_ALL) ? NULL : PyLong_FromSsize_t(resumed + events);
}

static PyObject *try_flush(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    if (!convert_port(object, &port) || !port_use(port))
        return NULL;
    const pp_status status = pp_try_flush(port->library);
    return status == PP_OK || status == PP_AGAIN ? PyBool_FromLong(status == PP_OK)
                                                 : raise_status(status);
}

static PyObject *wake(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    if (!convert_port(object, &port))
        return NULL;
    if (port_is_usable(port))
        pp_wake(port->library);
    return Py_NewRef(Py_None);
}

static PyObject *descriptor(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    if (!convert_port(object, &port) || !port_use(port))
        return NULL;
    const int fd = pp_fd(port->library);
    return fd < 0 ? raise_status(PP_ERR_PROVIDER) : PyLong_FromLong(fd);
}

/* Returns whether the event loop may sleep. The descriptor does not signal what the loop's own
 * thread does with the port afterwards, so `on_use` tells the loop to make progress again. */
static PyObject *arm(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    PyObject *on_use;
    if (!PyArg_ParseTuple(arguments, "O&O", convert_port, &port, &on_use) ||
        !port_use_to_block(port))
        return NULL;
    const bool has_work = port->is_postponing || PyList_Size(port->exceptions) > 0;
    const pp_status status = has_work ? PP_AGAIN : pp_arm(port->library);
    if (status != PP_OK)
        return status == PP_AGAIN ? Py_NewRef(Py_False) : raise_status(status);
    Py_XDECREF(port->on_use);
    port->on_use = Py_NewRef(on_use);
    return Py_NewRef(Py_True);
}

static PyObject *disarm(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    if (!convert_port(object, &port))
        return NULL;
    Py_CLEAR(port->on_use);
    return Py_NewRef(Py_None);
}

/* Stores an exception as if a callback had raised it. */
static PyObject *report(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    PyObject *exception;
    if (!PyArg_ParseTuple(arguments, "O&O!", convert_port, &port, PyExc_BaseException, &exception))
        return NULL;
    exception_raise(Py_NewRef(exception));
    port_report(port);
    return Py_NewRef(Py_None);
}

static PyObject *raise_reported(PyObject *module, PyObject *object)
{
    (void)module;
    struct port *port;
    return !convert_port(object, &port) || port_raise_reported(port, RAISE_ALL)
               ? NULL
               : Py_NewRef(Py_None);
}

PyMethodDef progress_functions[] = {
    {"wait", wait_for_event, METH_VARARGS, NULL},
    {"progress", progress, METH_O, NULL},
    {"try_post", try_post, METH_O, NULL},
    {"try_flush", try_flush, METH_O, NULL},
    {"wake", wake, METH_O, NULL},
    {"descriptor", descriptor, METH_O, NULL},
    {"arm", arm, METH_VARARGS, NULL},
    {"disarm", disarm, METH_O, NULL},
    {"report", report, METH_VARARGS, NULL},
    {"raise_reported", raise_reported, METH_O, NULL},
    {0},
};
