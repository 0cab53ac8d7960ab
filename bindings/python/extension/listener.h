/* Passes the callbacks for signals, connections and losses on to Python.
 *
 * Their `user` is a listener: a tuple of the port and a callable. The Python layer holds the tuple
 * for as long as the callback can run. */
#pragma once

#include "port.h"

/* A converter for the "O&" of PyArg_ParseTuple. None becomes NULL. */
int convert_listener(PyObject *object, void *listener);

/* Calls the listener with the peer. */
void listener_on_peer(pp_port *library, int peer, void *listener);
/* Calls the listener with the peer, and the error that says what happened to it. */
void listener_on_loss(pp_port *library, int peer, void *listener);
/* Calls the listener with the source and the value. */
void listener_on_signal(pp_port *library, int source, uint64_t value, void *listener);
