/* The callbacks that place arriving parcels and replies, and hand them to Python. */
#include "action.h"
#include "future.h"

/* ---- Parcels and calls ---- */

static struct parcel *receive(struct action *action, const pp_parcel *arrived, pp_chunk *places)
{
    if (!action->into)
        return parcel_new(action->port, arrived, places, NULL);
    PyObject *into = PyObject_CallFunction(action->into, "in", arrived->source,
                                           (Py_ssize_t)parcel_data_size(arrived));
    struct parcel *parcel =
        into ? parcel_new(action->port, arrived, places, into == Py_None ? NULL : into) : NULL;
    Py_XDECREF(into);
    return parcel;
}

static pp_status place_parcel(pp_port *library, const pp_parcel *arrived, pp_chunk *places,
                              void **context, void *user)
{
    (void)library;
    struct action *action = user;
    const struct callback callback = callback_begin(action->port);
    *context = receive(action, arrived, places);
    if (!*context)
        port_report(action->port);
    callback_end(callback, false);
    return *context ? PP_OK : PP_ERR_REFUSED;
}

void action_handle(struct action *action, struct parcel *parcel)
{
    if (!action->handler)
        return;
    PyObject *result = PyObject_CallFunctionObjArgs(action->handler, parcel, NULL);
    if (!result || (parcel->request && !parcel->is_awaited))
        parcel_conclude(parcel, result);
    Py_XDECREF(result);
}

static void postpone(struct action *action, struct parcel *parcel)
{
    PyObject *entry = parcel_keep(parcel) ? PyTuple_Pack(2, action, parcel) : NULL;
    if (!entry || PyList_Append(action->port->postponed, entry) < 0)
        parcel_conclude(parcel, NULL);
    Py_XDECREF(entry);
}

static void on_parcel(pp_port *library, const pp_parcel *arrived, void *user)
{
    struct action *action = user;
    const struct callback callback = callback_begin(action->port);
    struct parcel *parcel = arrived->context ? arrived->context : receive(action, arrived, NULL);
    if (!parcel) {
        port_report(action->port);
    } else if (arrived->status == PP_OK) {
        parcel->is_call = pp_is_call(library, arrived);
        parcel->request = parcel->is_call ? arrived : NULL;
        if (action->port->is_postponing)
            postpone(action, parcel);
        else
            action_handle(action, parcel);
    }
    Py_XDECREF((PyObject *)parcel);
    callback_end(callback, true);
}

/* ---- Replies ---- */

/* Until the reply has come, the future's value is the buffer `into`, if the call was given one. If
 * the reply cannot be received, the future gets the reason as its own failure. */
static struct parcel *receive_reply(struct future *future, const pp_parcel *reply, pp_chunk *places)
{
    struct parcel *parcel = parcel_new(future->port, reply, places, future->value);
    if (!parcel) {
        future->status =
            PyErr_ExceptionMatches(PyExc_MemoryError) ? PP_ERR_MEMORY : PP_ERR_ARGUMENT;
        PyObject *exception = exception_take();
        future->message = PyObject_Str(exception);
        Py_DECREF(exception);
        PyErr_Clear();
    }
    return parcel;
}

static pp_status place_reply(pp_port *library, const pp_parcel *reply, pp_chunk *places,
                             void **context, void *user)
{
    (void)library;
    struct future *future = user;
    const struct callback callback = callback_begin(future->port);
    *context = receive_reply(future, reply, places);
    callback_end(callback, false);
    return *context ? PP_OK : PP_ERR_REFUSED;
}

void action_on_reply(pp_port *library, const pp_parcel *reply, void *user)
{
    (void)library;
    struct future *future = user;
    const struct callback callback = callback_begin(future->port);
    struct parcel *parcel = reply->context;
    if (reply->status == PP_OK && !parcel) {
        parcel = receive_reply(future, reply, NULL);
    } else if (reply->status != PP_OK && future->status == PP_OK) {
        future->status = reply->status;
        future->message = error_last_message();
        PyErr_Clear();
    }
    if (future->status != PP_OK)
        Py_CLEAR(parcel);
    PyObject *into = future->value;
    future->value = (PyObject *)parcel;
    Py_XDECREF(into);
    future_complete(future, future->status);
    callback_end(callback, true);
}

pp_status action_register(struct action *action, const char *name)
{
    pp_port *library = action->port->library;
    pp_status status =
        pp_register(library, name, action->handler ? on_parcel : NULL, action, &action->id);
    if (status == PP_OK && action->handler)
        status = pp_set_placer(library, action->id, place_parcel);
    return status == PP_OK ? pp_set_reply_placer(library, action->id, place_reply) : status;
}
