/* The library's port as a Python object, who may use it, and the exceptions of its callbacks. */
#include "port.h"

unsigned fork_count;
PyTypeObject *port_type;

bool port_use_slowly(struct port *port)
{
    if (port_is_usable(port) && port->on_use) {
        PyObject *on_use = port->on_use;
        port->on_use = NULL;
        PyObject *result = PyObject_CallNoArgs(on_use);
        Py_DECREF(on_use);
        if (!result)
            return false;
        Py_DECREF(result);
    }
    if (port_is_usable(port))
        return true;
    raise_message(PP_ERR_STATE, port->forks == fork_count
                                    ? "the port is closed"
                                    : "the port belongs to the process that forked this one; a "
                                      "child opens a port of its own");
    return false;
}

bool port_use_to_block(struct port *port)
{
    if (!callback_port())
        return port_use(port);
    raise_message(PP_ERR_STATE, "a handler or callback may not wait; use add_done_callback, or "
                                "make the handler a coroutine function");
    return false;
}

int convert_port(PyObject *object, void *port)
{
    *(PyObject **)port = object;
    if (Py_IS_TYPE(object, port_type))
        return 1;
    PyErr_Format(PyExc_TypeError, "%R is not a port", object);
    return 0;
}

static bool is_interrupt(PyObject *exception)
{
    return !PyErr_GivenExceptionMatches(exception, PyExc_Exception);
}

void port_report(struct port *port)
{
    PyObject *exception = exception_take();
    const bool is_urgent = is_interrupt(exception);
    if (PyList_Insert(port->exceptions, is_urgent ? 0 : PY_SSIZE_T_MAX, exception) < 0)
        PyErr_WriteUnraisable(exception);
    Py_DECREF(exception);
    if (is_urgent)
        port->interrupted_thread = is_progress_thread() ? 0 : PyThread_get_thread_ident();
    if (is_urgent && port_is_usable(port)) {
        port->is_postponing = true;
        pp_interrupt(port->library);
    }
}

bool port_raise_reported(struct port *port, enum raising raising)
{
    if (PyList_Size(port->exceptions) == 0)
        return false;
    PyObject *exception = PyList_GetItem(port->exceptions, 0);
    const unsigned long thread = port->interrupted_thread;
    if (is_interrupt(exception) ? thread && thread != PyThread_get_thread_ident()
                                : raising == RAISE_INTERRUPTS)
        return false;
    port->interrupted_thread = 0;
    Py_INCREF(exception);
    PySequence_DelItem(port->exceptions, 0);
    exception_raise(exception);
    return true;
}

static void port_dealloc(struct port *port)
{
    Py_XDECREF(port->actions);
    Py_XDECREF(port->exceptions);
    Py_XDECREF(port->unseen_error);
    Py_XDECREF(port->on_use);
    Py_XDECREF(port->postponed);
    object_free(port);
}

PyType_Spec port_spec = {"parcelport._core.Port", sizeof(struct port), 0, TYPE_FLAGS,
                         (PyType_Slot[]){{Py_tp_dealloc, port_dealloc}, {0}}};
