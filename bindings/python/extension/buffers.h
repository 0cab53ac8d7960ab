/* Borrows the memory of objects that have the buffer protocol, and lends memory in the same way. */
#pragma once

#include "binding.h"

enum access { FOR_READING, FOR_WRITING };

/* Borrows an object's bytes, in C order. An object that is not contiguous is copied if it is only
 * read, and is refused otherwise. Returns false on failure. */
bool view_take(Py_buffer *view, PyObject *object, enum access access);

/* Returns the bytes that view_take would read, as an object that cannot change. */
PyObject *bytes_of(PyObject *object);

/* The views that one operation holds, and the same memory as the library's chunks. */
struct buffers {
    size_t count;
    Py_buffer *views;
    pp_chunk *chunks;
};

/* Makes room for `most` views in a zeroed struct. */
bool buffers_reserve(struct buffers *buffers, size_t most);
bool buffers_add(struct buffers *buffers, PyObject *object, enum access access);
void buffers_release(struct buffers *buffers);

bool chunks_overlap(pp_chunk one, pp_chunk other);

/* Returns an object whose buffer is this memory. It holds `owner`, who keeps the memory valid. */
PyObject *memory_new(const void *data, size_t size, PyObject *owner);

extern PyTypeObject *memory_type;
extern PyType_Spec memory_spec;
extern PyMethodDef memory_functions[];
