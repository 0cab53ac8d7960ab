/* Converts errors and numbers between the library and Python. */
#include "binding.h"

#include <limits.h>
#include <stdarg.h>

void *object_new(PyTypeObject *type)
{
    return PyType_GenericAlloc(type, 0);
}

void object_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    PyObject_Free(object);
    Py_DECREF((PyObject *)type);
}

PyObject *error_new(pp_status status, PyObject *message)
{
    PyObject *errors = message ? PyImport_ImportModule("parcelport.errors") : NULL;
    if (!errors)
        return NULL;
    PyObject *error = PyObject_CallMethod(errors, "from_status", "iO", (int)status, message);
    Py_DECREF(errors);
    return error;
}

PyObject *error_last_message(void)
{
    /* A message may quote a peer, or be cut in the middle of a character. */
    const char *text = pp_last_error();
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *raise_and_drop(pp_status status, PyObject *message)
{
    PyObject *error = error_new(status, message);
    Py_XDECREF(message);
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return NULL;
}

PyObject *raise_status(pp_status status)
{
    return PyErr_Occurred() ? NULL : raise_and_drop(status, error_last_message());
}

PyObject *raise_message(pp_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    return raise_and_drop(status, message);
}

PyObject *none_or_raise(pp_status status)
{
    return status == PP_OK ? Py_NewRef(Py_None) : raise_status(status);
}

PyObject *exception_take(void)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

void exception_raise(PyObject *exception)
{
    PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(exception)), exception,
                  PyException_GetTraceback(exception));
}

int convert_timeout(PyObject *seconds, void *milliseconds)
{
    *(int *)milliseconds = -1;
    if (seconds == Py_None)
        return 1;
    const double value = PyFloat_AsDouble(seconds) * 1000;
    if (PyErr_Occurred())
        return 0;
    if (!(value >= 0)) {
        raise_message(PP_ERR_ARGUMENT, "the timeout is %R; give seconds from 0 on, or None",
                      seconds);
        return 0;
    }
    /* The library's longest timeout is 24 days, and a longer one counts as none. */
    if (value < INT_MAX)
        *(int *)milliseconds = (int)value + ((int)value < value);
    return 1;
}

int convert_word(PyObject *number, void *word)
{
    PyObject *index = PyNumber_Index(number);
    if (!index)
        return 0;
    *(uint64_t *)word = PyLong_AsUnsignedLongLong(index);
    Py_DECREF(index);
    if (!PyErr_Occurred())
        return 1;
    PyErr_Clear();
    raise_message(PP_ERR_ARGUMENT, "%R is not a number from 0 to 2**64 - 1", number);
    return 0;
}

int convert_peer(PyObject *number, void *peer)
{
    const long value = PyLong_AsLong(number);
    if (value == -1 && PyErr_Occurred())
        return 0;
    if (value < 0 || value > INT_MAX) {
        raise_message(PP_ERR_ARGUMENT, "there is no rank %ld; ranks count from 0", value);
        return 0;
    }
    *(int *)peer = (int)value;
    return 1;
}
