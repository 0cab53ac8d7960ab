/* Passes the callbacks for signals, connections and losses on to Python. */
#include "listener.h"

int convert_listener(PyObject *object, void *listener)
{
    struct port *port;
    PyObject *callable;
    *(PyObject **)listener = object == Py_None ? NULL : object;
    return object == Py_None || PyArg_ParseTuple(object, "O&O", convert_port, &port, &callable);
}

/* Reading a tuple that another reference keeps alive needs no GIL. */
static struct port *port_of(PyObject *listener)
{
    return (struct port *)PyTuple_GetItem(listener, 0);
}

static void notify(PyObject *listener, PyObject *arguments)
{
    PyObject *result =
        arguments ? PyObject_CallObject(PyTuple_GetItem(listener, 1), arguments) : NULL;
    if (!result)
        port_report(port_of(listener));
    Py_XDECREF(result);
    Py_XDECREF(arguments);
}

void listener_on_peer(pp_port *library, int peer, void *listener)
{
    (void)library;
    const struct callback callback = callback_begin(port_of(listener));
    notify(listener, Py_BuildValue("(i)", peer));
    callback_end(callback, true);
}

void listener_on_loss(pp_port *library, int peer, void *listener)
{
    (void)library;
    const struct callback callback = callback_begin(port_of(listener));
    PyObject *message = error_last_message();
    notify(listener, Py_BuildValue("(iN)", peer, error_new(PP_ERR_PEER_LOST, message)));
    Py_XDECREF(message);
    callback_end(callback, true);
}

void listener_on_signal(pp_port *library, int source, uint64_t value, void *listener)
{
    (void)library;
    const struct callback callback = callback_begin(port_of(listener));
    notify(listener, Py_BuildValue("(iK)", source, (unsigned long long)value));
    callback_end(callback, true);
}
