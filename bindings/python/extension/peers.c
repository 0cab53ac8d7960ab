/* Peers that connect, leave or are lost, and the counters of the traffic with them. */
#include "future.h"
#include "listener.h"
#include "module.h"

static PyObject *listen_for_peers(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    const char *where;
    PyObject *listener;
    if (!PyArg_ParseTuple(arguments, "O&zO&", convert_port, &port, &where, convert_listener,
                          &listener) ||
        !port_use_to_block(port))
        return NULL;
    /* It looks a name up, and opens providers. */
    port_enter(port, GIL_RELEASED);
    const pp_status status =
        pp_listen(port->library, where, listener ? listener_on_peer : NULL, listener);
    port_leave(port);
    return status == PP_OK ? PyUnicode_FromString(pp_address(port->library)) : raise_status(status);
}

static PyObject *connect_to_peer(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    const char *address;
    int timeout_ms;
    if (!PyArg_ParseTuple(arguments, "O&sO&", convert_port, &port, &address, convert_timeout,
                          &timeout_ms))
        return NULL;
    struct future *future = future_new(port, 0);
    if (!future)
        return NULL;
    future->kind = RESULT_PEER;
    return future_posted(future, port_use(port) ? pp_connect(port->library, address, timeout_ms,
                                                             &future->peer, future_done(future))
                                                : PP_ERR_STATE);
}

static PyObject *disconnect(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    int peer, timeout_ms;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", convert_port, &port, convert_peer, &peer,
                          convert_timeout, &timeout_ms))
        return NULL;
    struct future *future = future_new(port, 0);
    if (!future)
        return NULL;
    return future_posted(
        future, port_use(port) ? pp_disconnect(port->library, peer, timeout_ms, future_done(future))
                               : PP_ERR_STATE);
}

static PyObject *on_peer_lost(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    PyObject *listener;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_port, &port, convert_listener, &listener) ||
        !port_use(port))
        return NULL;
    pp_on_peer_lost(port->library, listener ? listener_on_loss : NULL, listener);
    return Py_NewRef(Py_None);
}

static PyObject *provider(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    int peer;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_port, &port, convert_peer, &peer) ||
        !port_use(port))
        return NULL;
    const char *name = pp_provider_name(port->library, peer);
    return name ? PyUnicode_FromString(name)
                : raise_message(PP_ERR_ARGUMENT, "%d is neither a rank nor a connected peer", peer);
}

/* Returns the name and value of the counter at an index, or None past the last. */
static PyObject *counter(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    int index;
    if (!PyArg_ParseTuple(arguments, "O&i", convert_port, &port, &index) || !port_use(port))
        return NULL;
    const char *name = pp_counter_name(port->library, index);
    uint64_t value;
    if (!name)
        return Py_NewRef(Py_None);
    const pp_status status = pp_counter(port->library, name, &value);
    return status == PP_OK
               ? Py_BuildValue("NK", PyUnicode_FromString(name), (unsigned long long)value)
               : raise_status(status);
}

static PyObject *peer_counter(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    int peer;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&O&s", convert_port, &port, convert_peer, &peer, &name) ||
        !port_use(port))
        return NULL;
    uint64_t value;
    const pp_status status = pp_peer_counter(port->library, peer, name, &value);
    return status == PP_OK ? PyLong_FromUnsignedLongLong(value) : raise_status(status);
}

PyMethodDef peer_functions[] = {
    {"listen", listen_for_peers, METH_VARARGS, NULL},
    {"connect", connect_to_peer, METH_VARARGS, NULL},
    {"disconnect", disconnect, METH_VARARGS, NULL},
    {"on_peer_lost", on_peer_lost, METH_VARARGS, NULL},
    {"provider", provider, METH_VARARGS, NULL},
    {"counter", counter, METH_VARARGS, NULL},
    {"peer_counter", peer_counter, METH_VARARGS, NULL},
    {0},
};
