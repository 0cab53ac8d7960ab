/* The library's port as a Python object, and who may use it. The GIL protects every field. */
#pragma once

#include "gil.h"

struct parcel;

enum phase {
    OPEN,
    AWAITING_THREADS, /* A thread is to close the port, once the other threads have left it. */
    CLOSING,          /* That thread is inside pp_close or pp_leave. */
    CLOSED
};

/* An open port holds a reference to itself, because the library's callbacks point to it. */
struct port {
    PyObject ob_base;
    pp_port *library;
    enum phase phase;
    unsigned forks;       /* The value of `fork_count` in the process that opened the port. */
    int threads_inside;   /* Threads in a call that may block or run callbacks. */
    PyObject *actions;    /* A list of all the port's actions. */
    PyObject *exceptions; /* A list of those that callbacks raised, and no call has raised yet. */
    /* The thread that is to raise the first of those, if that is a KeyboardInterrupt or the like.
     * With 0, any thread may. */
    unsigned long interrupted_thread;
    PyObject *unseen_error;  /* The first failure of an operation whose future had been dropped. */
    PyObject *on_use;        /* Called once at the next use, while an event loop sleeps. */
    struct parcel *deferred; /* A list of the parcels that hold a kept request. */
    /* A list of (action, parcel), whose handlers have to wait. After a KeyboardInterrupt or
     * SystemExit in a handler, the rest of the round is postponed, so that the call can end. */
    PyObject *postponed;
    bool is_postponing, is_resuming;
};

/* The number of forks between the first process and this one. */
extern unsigned fork_count;

/* Whether this thread may call the library on the port. */
static inline bool port_is_usable(const struct port *port)
{
    return port->forks == fork_count &&
           (port->phase == OPEN || (port->phase != CLOSED && callback_port() == port));
}

bool port_use_slowly(struct port *port);

/* Comes before each call of the library, with no Python code in between, since that code could
 * close the port. Returns false if it has raised. */
static inline bool port_use(struct port *port)
{
    return (port_is_usable(port) && !port->on_use) || port_use_slowly(port);
}

/* port_use for a call that blocks, which a callback may not make. */
bool port_use_to_block(struct port *port);

/* A converter for the "O&" of PyArg_ParseTuple. */
int convert_port(PyObject *object, void *port);

/* Takes the exception that a callback has raised, and stores it for the program. */
void port_report(struct port *port);

enum raising {
    RAISE_ALL,
    /* Only KeyboardInterrupt and the like. A call whose own outcome must not be in doubt leaves the
     * other exceptions to a later call. */
    RAISE_INTERRUPTS
};

/* Raises the next stored exception, if there is one, and then returns true. */
bool port_raise_reported(struct port *port, enum raising raising);

extern PyTypeObject *port_type;
extern PyType_Spec port_spec;
