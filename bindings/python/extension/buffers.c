/* Borrows the memory of objects that have the buffer protocol, and lends memory in the same way. */
#include "buffers.h"

/* In a struct format, 'O' is a pointer to an object, and field names stand between colons. */
static bool holds_objects(const char *format)
{
    for (bool is_name = false; format && *format; format++) {
        is_name ^= *format == ':';
        if (*format == 'O' && !is_name)
            return true;
    }
    return false;
}

static bool get_view(Py_buffer *view, PyObject *object)
{
    if (PyObject_GetBuffer(object, view, PyBUF_FULL_RO) == 0)
        return true;
    if (!PyErr_ExceptionMatches(PyExc_ValueError))
        return false;
    /* numpy has no format for some types, such as datetime64, but lends their bytes. */
    PyErr_Clear();
    return PyObject_GetBuffer(object, view, PyBUF_INDIRECT) == 0;
}

static PyObject *copy_to_bytes(const Py_buffer *view)
{
    PyObject *copy = PyBytes_FromStringAndSize(NULL, view->len);
    if (copy && PyBuffer_ToContiguous(PyBytes_AsString(copy), view, view->len, 'C') < 0)
        Py_CLEAR(copy);
    return copy;
}

static bool replace_with_copy(Py_buffer *view)
{
    PyObject *copy = copy_to_bytes(view);
    PyBuffer_Release(view);
    const bool is_copied = copy && PyObject_GetBuffer(copy, view, PyBUF_SIMPLE) == 0;
    Py_XDECREF(copy);
    return is_copied;
}

bool view_take(Py_buffer *view, PyObject *object, enum access access)
{
    if (!get_view(view, object))
        return false;
    const bool is_contiguous = PyBuffer_IsContiguous(view, 'C');
    const char *fault = holds_objects(view->format) ? "holds Python objects, which are not bytes"
                        : access == FOR_READING     ? NULL
                        : view->readonly            ? "is read-only, so nothing can be put in it"
                        : !is_contiguous ? "is not C-contiguous, so nothing can be put in it"
                                         : NULL;
    if (!fault)
        return is_contiguous || replace_with_copy(view);
    PyBuffer_Release(view);
    raise_message(PP_ERR_ARGUMENT, "the buffer of this %R %s", Py_TYPE(object), fault);
    return false;
}

PyObject *bytes_of(PyObject *object)
{
    Py_buffer view;
    if (PyBytes_CheckExact(object))
        return Py_NewRef(object);
    if (!view_take(&view, object, FOR_READING))
        return NULL;
    PyObject *copy = copy_to_bytes(&view);
    PyBuffer_Release(&view);
    return copy;
}

bool buffers_reserve(struct buffers *buffers, size_t most)
{
    buffers->views = PyMem_Malloc(most * (sizeof(Py_buffer) + sizeof(pp_chunk)));
    if (!buffers->views) {
        PyErr_NoMemory();
        return false;
    }
    buffers->chunks = (pp_chunk *)(buffers->views + most);
    return true;
}

bool buffers_add(struct buffers *buffers, PyObject *object, enum access access)
{
    Py_buffer *view = &buffers->views[buffers->count];
    if (!view_take(view, object, access))
        return false;
    buffers->chunks[buffers->count++] = (pp_chunk){view->buf, (size_t)view->len};
    return true;
}

void buffers_release(struct buffers *buffers)
{
    /* A release may run a finalizer, which may come back to the same operation. */
    const struct buffers held = *buffers;
    *buffers = (struct buffers){0};
    for (size_t i = 0; i < held.count; i++)
        PyBuffer_Release(&held.views[i]);
    PyMem_Free(held.views);
}

bool chunks_overlap(pp_chunk one, pp_chunk other)
{
    const uintptr_t start = (uintptr_t)one.data, other_start = (uintptr_t)other.data;
    return one.size > 0 && other.size > 0 && start < other_start + other.size &&
           other_start < start + one.size;
}

/* ---- Memory ---- */

struct memory {
    PyObject ob_base;
    pp_chunk chunk;
    PyObject *owner;
};

PyTypeObject *memory_type;

PyObject *memory_new(const void *data, size_t size, PyObject *owner)
{
    struct memory *memory = object_new(memory_type);
    if (memory) {
        memory->chunk = (pp_chunk){size > 0 ? data : "", size};
        memory->owner = Py_NewRef(owner);
    }
    return (PyObject *)memory;
}

static int lend(struct memory *memory, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, (PyObject *)memory, (void *)memory->chunk.data,
                             (Py_ssize_t)memory->chunk.size, 0, flags);
}

static void memory_dealloc(struct memory *memory)
{
    Py_DECREF(memory->owner);
    object_free(memory);
}

static PyObject *memory_at(PyObject *module, PyObject *arguments)
{
    (void)module;
    uint64_t address, size;
    PyObject *owner;
    if (!PyArg_ParseTuple(arguments, "O&O&O", convert_word, &address, convert_word, &size, &owner))
        return NULL;
    return memory_new((void *)(uintptr_t)address, size, owner);
}

PyType_Spec memory_spec = {
    "parcelport._core.Memory", sizeof(struct memory), 0, TYPE_FLAGS,
    (PyType_Slot[]){{Py_bf_getbuffer, lend}, {Py_tp_dealloc, memory_dealloc}, {0}}};

PyMethodDef memory_functions[] = {{"memory_at", memory_at, METH_VARARGS, NULL}, {0}};
