/* Future: an operation that is under way, with the buffers that it has borrowed. */
#pragma once

#include "buffers.h"
#include "progress.h"

/* What an operation with a pp_done gives as its result. */
enum result_kind { RESULT_VALUE, RESULT_WORD, RESULT_PEER };

struct future {
    PyObject ob_base;
    struct port *port;
    bool is_done;
    bool may_fail_unseen; /* Dropping the future does not pass its failure on to the port. */
    pp_status status;
    PyObject *value;     /* The result, or NULL for None. It may be set before the end. */
    PyObject *message;   /* Why the operation failed. */
    PyObject *callbacks; /* A list, or NULL. */
    PyObject *decode;    /* Applied to the result when that is first asked for, or NULL. */
    struct buffers buffers;
    pp_call_id call; /* 0 unless the operation is a call. */
    enum result_kind kind;
    uint64_t word;
    int peer;
};

/* Returns a future with room for this many buffers. */
struct future *future_new(struct port *port, size_t buffer_count);

/* The callback that completes the future. */
pp_done future_done(struct future *future);

/* Takes the status of the call that was given the future's callback, and the caller's reference.
 * Returns the future with a further reference for the library, or raises. The callback cannot run
 * in between, because it needs the GIL. */
PyObject *future_posted(struct future *future, pp_status status);

/* Ends the operation, from a callback, and drops the library's reference. After a failure, the
 * future has its message already. */
void future_complete(struct future *future, pp_status status);

/* Returns a new reference to the result, or raises. */
PyObject *future_result(struct future *future, deadline time, enum raising raising);

extern PyTypeObject *future_type;
extern PyType_Spec future_spec;
