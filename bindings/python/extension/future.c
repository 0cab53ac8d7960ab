/* Future: an operation that is under way, with the buffers that it has borrowed. */
#include "future.h"

PyTypeObject *future_type;

struct future *future_new(struct port *port, size_t buffer_count)
{
    struct future *future = object_new(future_type);
    if (!future)
        return NULL;
    future->port = (struct port *)Py_NewRef((PyObject *)port);
    if (buffer_count > 0 && !buffers_reserve(&future->buffers, buffer_count))
        Py_CLEAR(future);
    return future;
}

static void future_dealloc(struct future *future)
{
    buffers_release(&future->buffers);
    Py_XDECREF(future->value);
    Py_XDECREF(future->message);
    Py_XDECREF(future->callbacks);
    Py_XDECREF(future->decode);
    Py_DECREF((PyObject *)future->port);
    object_free(future);
}

PyObject *future_posted(struct future *future, pp_status status)
{
    if (status == PP_OK)
        return Py_NewRef((PyObject *)future);
    raise_status(status);
    Py_DECREF((PyObject *)future);
    return NULL;
}

/* ---- Completion ---- */

static PyObject *error_of(const struct future *future)
{
    return future->message ? error_new(future->status, future->message) : PyErr_NoMemory();
}

/* As in the library, a loss or a close has other ways to reach the program. */
static void note_unseen_failure(struct future *future)
{
    struct port *port = future->port;
    if (future->may_fail_unseen || port->unseen_error || future->status == PP_ERR_PEER_LOST ||
        future->status == PP_ERR_CANCELED)
        return;
    PyObject *error = error_of(future);
    if (!error)
        port_report(port);
    else if (port->unseen_error)
        Py_DECREF(error);
    else
        port->unseen_error = error;
}

void future_complete(struct future *future, pp_status status)
{
    PyObject *callbacks = future->callbacks;
    future->callbacks = NULL;
    future->status = status;
    future->is_done = true;
    buffers_release(&future->buffers);
    if (status != PP_OK && !callbacks && Py_REFCNT((PyObject *)future) == 1)
        note_unseen_failure(future);
    for (Py_ssize_t i = 0; callbacks && i < PyList_Size(callbacks); i++) {
        PyObject *result = PyObject_CallFunctionObjArgs(PyList_GetItem(callbacks, i), future, NULL);
        if (!result)
            port_report(future->port);
        Py_XDECREF(result);
    }
    Py_XDECREF(callbacks);
    Py_DECREF((PyObject *)future);
}

static void on_done(pp_port *library, pp_status status, void *user)
{
    (void)library;
    struct future *future = user;
    const struct callback callback = callback_begin(future->port);
    if (status != PP_OK)
        future->message = error_last_message();
    else if (future->kind == RESULT_WORD)
        future->value = PyLong_FromUnsignedLongLong(future->word);
    else if (future->kind == RESULT_PEER)
        future->value = PyLong_FromLong(future->peer);
    if (PyErr_Occurred()) {
        PyErr_Clear();
        status = PP_ERR_MEMORY;
    }
    future_complete(future, status);
    callback_end(callback, true);
}

pp_done future_done(struct future *future)
{
    return (pp_done){on_done, future};
}

/* ---- Methods ---- */

static bool await_end(struct future *future, deadline time, enum raising raising)
{
    while (!future->is_done) {
        if (port_step(future->port, time, raising) < 0)
            return false;
        if (!future->is_done && milliseconds_until(time) == 0) {
            raise_message(PP_ERR_TIMEOUT, "the wait timed out; the operation is still under way");
            return false;
        }
    }
    return true;
}

static bool apply_decode(struct future *future)
{
    PyObject *decode = Py_NewRef(future->decode), *encoded = Py_NewRef(future->value);
    PyObject *decoded = PyObject_CallFunctionObjArgs(decode, encoded, NULL);
    /* Another thread may have been faster. */
    if (decoded && future->decode) {
        Py_CLEAR(future->decode);
        Py_DECREF(future->value);
        future->value = Py_NewRef(decoded);
    }
    Py_DECREF(decode);
    Py_DECREF(encoded);
    Py_XDECREF(decoded);
    return decoded != NULL;
}

PyObject *future_result(struct future *future, deadline time, enum raising raising)
{
    if (!await_end(future, time, raising))
        return NULL;
    if (future->status != PP_OK)
        return future->message ? raise_message(future->status, "%U", future->message)
                               : PyErr_NoMemory();
    if (future->decode && future->value && !apply_decode(future))
        return NULL;
    return Py_NewRef(future->value ? future->value : Py_None);
}

static bool parse_deadline(PyObject *arguments, PyObject *keywords, deadline *time)
{
    static char *names[] = {"timeout", NULL};
    int timeout_ms = -1;
    if ((keywords || PyTuple_Size(arguments) > 0) &&
        !PyArg_ParseTupleAndKeywords(arguments, keywords, "|O&", names, convert_timeout,
                                     &timeout_ms))
        return false;
    *time = deadline_after(timeout_ms);
    return true;
}

static PyObject *result(struct future *future, PyObject *arguments, PyObject *keywords)
{
    deadline time;
    return parse_deadline(arguments, keywords, &time) ? future_result(future, time, RAISE_ALL)
                                                      : NULL;
}

static PyObject *exception(struct future *future, PyObject *arguments, PyObject *keywords)
{
    deadline time;
    if (!parse_deadline(arguments, keywords, &time) || !await_end(future, time, RAISE_ALL))
        return NULL;
    return future->status == PP_OK ? Py_NewRef(Py_None) : error_of(future);
}

static PyObject *settle(struct future *future, PyObject *unused)
{
    (void)unused;
    return await_end(future, NO_DEADLINE, RAISE_INTERRUPTS) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *done(struct future *future, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(future->is_done);
}

static PyObject *cancel(struct future *future, PyObject *unused)
{
    (void)unused;
    if (future->is_done || !future->call)
        return Py_NewRef(Py_False);
    if (!port_use(future->port))
        return NULL;
    const pp_status status = pp_cancel(future->port->library, future->call);
    return status == PP_OK ? Py_NewRef(Py_True) : raise_status(status);
}

static PyObject *add_done_callback(struct future *future, PyObject *callback)
{
    if (!PyCallable_Check(callback))
        return PyErr_Format(PyExc_TypeError, "%R is not callable", callback);
    /* Making a list can run finalizers, and so let the future end on another thread. */
    PyObject *list = PyList_New(0);
    if (!list)
        return NULL;
    if (!future->is_done && !future->callbacks)
        future->callbacks = Py_NewRef(list);
    Py_DECREF(list);
    if (!future->is_done)
        return PyList_Append(future->callbacks, callback) == 0 ? Py_NewRef(Py_None) : NULL;
    PyObject *outcome = PyObject_CallFunctionObjArgs(callback, future, NULL);
    Py_XDECREF(outcome);
    return outcome ? Py_NewRef(Py_None) : NULL;
}

static PyObject *decode_with(struct future *future, PyObject *decode)
{
    Py_XDECREF(future->decode);
    future->decode = Py_NewRef(decode);
    return Py_NewRef((PyObject *)future);
}

static PyObject *await_in_event_loop(struct future *future)
{
    PyObject *module = PyImport_ImportModule("parcelport._event_loop");
    if (!module)
        return NULL;
    PyObject *iterator = PyObject_CallMethod(module, "await_future", "OO", future->port, future);
    Py_DECREF(module);
    return iterator;
}

static PyMethodDef methods[] = {
    {"result", METHOD(result), METH_VARARGS | METH_KEYWORDS,
     "result($self, /, timeout=None)\n--\n\n"
     "Makes progress until the operation has ended, and returns its result or raises its error."},
    {"exception", METHOD(exception), METH_VARARGS | METH_KEYWORDS,
     "exception($self, /, timeout=None)\n--\n\n"
     "Waits as result does, and returns the operation's error, or None."},
    {"done", METHOD(done), METH_NOARGS,
     "done($self, /)\n--\n\nWhether the operation has ended. It makes no progress."},
    {"cancel", METHOD(cancel), METH_NOARGS,
     "cancel($self, /)\n--\n\n"
     "Ends a call with CanceledError. Returns False for any other operation, or if it is too "
     "late."},
    {"add_done_callback", METHOD(add_done_callback), METH_O,
     "add_done_callback($self, callback, /)\n--\n\n"
     "Calls callback(future) once the operation has ended. The callback may not wait."},
    {"_settle", METHOD(settle), METH_NOARGS, NULL},
    {"_decode_with", METHOD(decode_with), METH_O, NULL},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
    {0},
};

PyType_Spec future_spec = {
    "parcelport.Future", sizeof(struct future), 0, TYPE_FLAGS,
    (PyType_Slot[]){{Py_tp_doc, "An operation that is under way. Call result(), or await it."},
                    {Py_tp_methods, methods},
                    {Py_am_await, await_in_event_loop},
                    {Py_tp_dealloc, future_dealloc},
                    {0}}};
