/* Parcel: what has arrived, in memory that the object owns, and the right to answer it. */
#pragma once

#include <stdalign.h>

#include "buffers.h"
#include "port.h"

struct parcel {
    PyObject ob_base;
    struct port *port;
    int source;
    bool is_call;
    bool is_deferred; /* What the handler returns is not the reply. */
    bool is_awaited;  /* The handler has started a coroutine, whose end concludes the call. */
    bool is_kept;     /* The library keeps `request`, and the port lists this parcel. */
    /* The call that is still to be answered, or NULL. */
    const pp_parcel *request;
    struct parcel *next, **link;
    pp_chunk data;
    pp_chunk *chunks; /* The start of an allocation, which also has the chunks' bytes. */
    size_t chunk_count;
    bool data_is_chunk; /* chunks[0] is the data. */
    PyObject *into;     /* A memoryview of the program's buffer that has the data, or NULL. */
    alignas(16) char body[];
};

/* The size of what Parcel.data will be. */
size_t parcel_data_size(const pp_parcel *arrived);

/* Copies the body, and makes places for the chunks, which it stores in `places`. The data goes to
 * the buffer `into`, unless that is NULL. */
struct parcel *parcel_new(struct port *port, const pp_parcel *arrived, pp_chunk *places,
                          PyObject *into);

/* Keeps the request of a call beyond its callback. Returns false if it has raised. */
bool parcel_keep(struct parcel *parcel);

/* Takes what the parcel's handler has returned, which is the reply, or NULL if it has raised. An
 * exception fails the call, and is reported to the program. */
void parcel_conclude(struct parcel *parcel, PyObject *result);

/* Fails the call, if it is unanswered. */
void parcel_refuse(struct parcel *parcel, const char *why);
void parcels_refuse_deferred(struct port *port);

extern PyTypeObject *parcel_type;
extern PyType_Spec parcel_spec;
