/* What every file of the extension needs: Python's stable ABI, the library, and conversions. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <parcelport.h>

/* Casts a function of any calling convention for a PyMethodDef. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Only the extension makes instances of its types. */
#define TYPE_FLAGS \
    (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* Returns a zeroed instance of one of the extension's types. */
void *object_new(PyTypeObject *type);
/* The last step of such an instance's tp_dealloc. */
void object_free(void *object);

/* Returns the exception of parcelport.errors for this status. */
PyObject *error_new(pp_status status, PyObject *message);
/* Returns pp_last_error as a str. */
PyObject *error_last_message(void);
/* These two raise the exception for a status, and return NULL. The first takes pp_last_error for
 * its message, and yields to an exception that has been raised already. */
PyObject *raise_status(pp_status status);
PyObject *raise_message(pp_status status, const char *format, ...);
/* Returns None for PP_OK, and otherwise raises. */
PyObject *none_or_raise(pp_status status);

/* Clears the exception that has been raised, and returns it with its traceback. */
PyObject *exception_take(void);
/* Raises an exception again, and takes over the reference. */
void exception_raise(PyObject *exception);

/* Converters for the "O&" of PyArg_ParseTuple, which return 0 on failure. A timeout is seconds or
 * None, and becomes an int of milliseconds or -1. A word is an int from 0 to 2**64 - 1. */
int convert_timeout(PyObject *seconds, void *milliseconds);
int convert_word(PyObject *number, void *word);
int convert_peer(PyObject *number, void *peer);
