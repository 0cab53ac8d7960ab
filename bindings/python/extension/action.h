/* Action: a name with its handler, and the ways to send to it. */
#pragma once

#include "parcel.h"

struct action {
    PyObject ob_base;
    struct port *port;
    pp_action id;
    PyObject *name;
    PyObject *handler; /* NULL if this rank only sends to the action. */
    PyObject *into;    /* Returns the buffer for a parcel's data, or is NULL. */
};

/* Registers the action with the library, along with the callbacks that receive for it. */
pp_status action_register(struct action *action, const char *name);

/* Runs the handler, and answers the parcel if it is a call. */
void action_handle(struct action *action, struct parcel *parcel);

/* The `on_reply` of every call, whose `user` is the call's future. */
void action_on_reply(pp_port *library, const pp_parcel *reply, void *user);

/* A handler usually refers to its action, so closing the port has to break that cycle. */
void action_drop_callables(struct action *action);

extern PyTypeObject *action_type;
extern PyType_Spec action_spec;
extern PyMethodDef action_functions[];
