/* Groups and their collectives. */
#include "blocking.h"
#include "future.h"
#include "module.h"

struct group {
    PyObject ob_base;
    struct port *port;
    pp_group *library; /* NULL once it is closed. */
    bool is_shrinking;
};

PyTypeObject *group_type;

/* Dropping a group does not close it, because that would fail the other members' collectives. */
static void group_dealloc(struct group *group)
{
    Py_DECREF((PyObject *)group->port);
    object_free(group);
}

static struct group *group_new(struct port *port)
{
    struct group *group = object_new(group_type);
    if (group)
        group->port = (struct port *)Py_NewRef((PyObject *)port);
    return group;
}

static bool group_use(struct group *group)
{
    if (!port_use(group->port))
        return false;
    if (!group->library)
        raise_message(PP_ERR_STATE, "the group is closed");
    return group->library != NULL;
}

static bool convert_peers(PyObject *tuple, int *peers)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (!convert_peer(PyTuple_GetItem(tuple, i), &peers[i]))
            return false;
    return true;
}

static PyObject *open_group(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    PyObject *members;
    uint64_t tag;
    if (!PyArg_ParseTuple(arguments, "O&O!O&", convert_port, &port, &PyTuple_Type, &members,
                          convert_word, &tag))
        return NULL;
    const int count = (int)PyTuple_Size(members);
    int *peers = PyMem_Calloc((size_t)count + 1, sizeof *peers);
    struct group *group = peers ? group_new(port) : (struct group *)PyErr_NoMemory();
    const pp_status status = group && convert_peers(members, peers) && port_use(port)
                                 ? pp_group_open(port->library, peers, count, tag, &group->library)
                                 : PP_ERR_STATE;
    PyMem_Free(peers);
    if (status == PP_OK)
        return (PyObject *)group;
    Py_XDECREF((PyObject *)group);
    return raise_status(status);
}

static PyObject *close_group(struct group *group, PyObject *unused)
{
    (void)unused;
    if (group->is_shrinking)
        return raise_message(PP_ERR_STATE, "the group cannot be closed while it shrinks");
    if (group->library && port_is_usable(group->port)) {
        if (!port_use(group->port))
            return NULL;
        pp_group_close(group->library);
    }
    group->library = NULL;
    return Py_NewRef(Py_None);
}

/* Returns this process's index, and each member's number. */
static PyObject *describe(struct group *group, PyObject *unused)
{
    (void)unused;
    const int size = group_use(group) ? pp_group_size(group->library) : -1;
    PyObject *peers = size < 0 ? NULL : PyTuple_New(size);
    for (int i = 0; peers && i < size; i++) {
        PyObject *peer =
            group_use(group) ? PyLong_FromLong(pp_group_peer(group->library, i)) : NULL;
        if (!peer || PyTuple_SetItem(peers, i, peer) < 0)
            Py_CLEAR(peers);
    }
    return peers ? Py_BuildValue("iN", pp_group_index(group->library), peers) : NULL;
}

static PyObject *set_timeout(struct group *group, PyObject *seconds)
{
    int timeout_ms;
    if (!convert_timeout(seconds, &timeout_ms) || !group_use(group))
        return NULL;
    pp_group_set_timeout(group->library, timeout_ms);
    return Py_NewRef(Py_None);
}

struct shrinking {
    struct group *old, *survivors;
    uint64_t step;
    int timeout_ms;
};

static pp_status call_shrink(pp_port *library, void *argument)
{
    (void)library;
    struct shrinking *shrinking = argument;
    return pp_group_shrink(shrinking->old->library, &shrinking->step, shrinking->timeout_ms,
                           &shrinking->survivors->library);
}

static PyObject *shrink(struct group *group, PyObject *arguments)
{
    struct shrinking shrinking = {.old = group};
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_word, &shrinking.step, convert_timeout,
                          &shrinking.timeout_ms) ||
        !group_use(group))
        return NULL;
    if (group->is_shrinking)
        return raise_message(PP_ERR_STATE, "the group is shrinking already");
    shrinking.survivors = group_new(group->port);
    group->is_shrinking = true;
    const bool has_shrunk =
        shrinking.survivors && port_block(group->port, call_shrink, &shrinking, RAISE_INTERRUPTS);
    group->is_shrinking = false;
    if (has_shrunk)
        return Py_BuildValue("NK", shrinking.survivors, (unsigned long long)shrinking.step);
    Py_XDECREF((PyObject *)shrinking.survivors);
    return NULL;
}

/* ---- Collectives ---- */

/* Returns a future that holds `mine` and `result`, as its chunks 0 and 1. */
static struct future *borrow(struct group *group, PyObject *mine, PyObject *result,
                             enum access result_access)
{
    struct future *future = future_new(group->port, 2);
    if (future && !(buffers_add(&future->buffers, mine, FOR_READING) &&
                    buffers_add(&future->buffers, result, result_access) && group_use(group)))
        Py_CLEAR(future);
    return future;
}

static pp_status require_size(const char *name, pp_chunk buffer, size_t size)
{
    if (buffer.size == size)
        return PP_OK;
    raise_message(PP_ERR_ARGUMENT, "%s has %zu bytes, but must have %zu", name, buffer.size, size);
    return PP_ERR_ARGUMENT;
}

static PyObject *barrier(struct group *group, PyObject *unused)
{
    (void)unused;
    struct future *future = future_new(group->port, 0);
    if (!future)
        return NULL;
    return future_posted(future, group_use(group)
                                     ? pp_post_barrier(group->library, future_done(future))
                                     : PP_ERR_STATE);
}

static PyObject *broadcast(struct group *group, PyObject *arguments)
{
    PyObject *data;
    int root;
    if (!PyArg_ParseTuple(arguments, "Oi", &data, &root) || !group_use(group))
        return NULL;
    const bool is_root = root == pp_group_index(group->library);
    struct future *future = future_new(group->port, 1);
    if (!future)
        return NULL;
    if (!buffers_add(&future->buffers, data, is_root ? FOR_READING : FOR_WRITING) ||
        !group_use(group))
        return future_posted(future, PP_ERR_ARGUMENT);
    const pp_chunk chunk = future->buffers.chunks[0];
    return future_posted(future, pp_post_broadcast(group->library, root, (void *)chunk.data,
                                                   chunk.size, future_done(future)));
}

static PyObject *allgather(struct group *group, PyObject *arguments)
{
    PyObject *input, *output;
    struct future *future = PyArg_ParseTuple(arguments, "OO", &input, &output)
                                ? borrow(group, input, output, FOR_WRITING)
                                : NULL;
    if (!future)
        return NULL;
    const pp_chunk mine = future->buffers.chunks[0], everyones = future->buffers.chunks[1];
    pp_status status =
        require_size("the result", everyones, mine.size * (size_t)pp_group_size(group->library));
    if (status == PP_OK)
        status = pp_post_allgather(group->library, mine.data, (void *)everyones.data, mine.size,
                                   future_done(future));
    return future_posted(future, status);
}

/* The value of `root` for the two reductions that have none. */
enum { TO_ALL = -1, SCATTERED = -2 };

struct reduction {
    int root, type, op;
    Py_ssize_t item_size;
};

static pp_status post_reduction(struct group *group, struct future *future, struct reduction how)
{
    const pp_chunk mine = future->buffers.chunks[0], result = future->buffers.chunks[1];
    const size_t shares = how.root == SCATTERED ? (size_t)pp_group_size(group->library) : 1;
    const size_t count = result.size / (size_t)how.item_size;
    if (require_size("the result", result, count * (size_t)how.item_size) != PP_OK ||
        require_size("the input", mine, result.size * shares) != PP_OK)
        return PP_ERR_ARGUMENT;
    if (mine.data != result.data && chunks_overlap(mine, result)) {
        raise_message(PP_ERR_ARGUMENT, "the result overlaps the input, but starts elsewhere");
        return PP_ERR_ARGUMENT;
    }
    void *out = (void *)result.data;
    const pp_type type = (pp_type)how.type;
    const pp_reduce_op op = (pp_reduce_op)how.op;
    const pp_done done = future_done(future);
    if (how.root == TO_ALL)
        return pp_post_allreduce(group->library, mine.data, out, count, type, op, done);
    if (how.root == SCATTERED)
        return pp_post_reduce_scatter(group->library, mine.data, out, count, type, op, done);
    return pp_post_reduce(group->library, how.root, mine.data, out, count, type, op, done);
}

static PyObject *reduce(struct group *group, PyObject *arguments)
{
    PyObject *input, *output;
    struct reduction how;
    if (!PyArg_ParseTuple(arguments, "OOiini", &input, &output, &how.root, &how.type,
                          &how.item_size, &how.op) ||
        !group_use(group))
        return NULL;
    const bool gets_result = how.root < 0 || how.root == pp_group_index(group->library);
    struct future *future =
        borrow(group, input, gets_result ? output : input, gets_result ? FOR_WRITING : FOR_READING);
    return future ? future_posted(future, post_reduction(group, future, how)) : NULL;
}

static int compare_starts(const void *one, const void *other)
{
    const uintptr_t start = (uintptr_t)((const pp_chunk *)one)->data;
    const uintptr_t other_start = (uintptr_t)((const pp_chunk *)other)->data;
    return (start > other_start) - (start < other_start);
}

/* The first `size` chunks are read, and as many more are written. */
static bool writes_overlap(const pp_chunk *chunks, size_t size)
{
    struct marked {
        pp_chunk chunk;
        bool is_written;
    } *sorted = PyMem_Malloc(2 * size * sizeof *sorted);
    if (!sorted)
        return !PyErr_NoMemory();
    for (size_t i = 0; i < 2 * size; i++)
        sorted[i] = (struct marked){chunks[i], i >= size};
    qsort(sorted, 2 * size, sizeof *sorted, compare_starts);
    uintptr_t end_of_any = 0, end_of_written = 0;
    bool overlaps = false;
    for (size_t i = 0; i < 2 * size; i++) {
        const uintptr_t start = (uintptr_t)sorted[i].chunk.data, end = start + sorted[i].chunk.size;
        if (start == end)
            continue;
        overlaps |= start < (sorted[i].is_written ? end_of_any : end_of_written);
        end_of_any = end > end_of_any ? end : end_of_any;
        end_of_written = sorted[i].is_written && end > end_of_written ? end : end_of_written;
    }
    PyMem_Free(sorted);
    if (overlaps)
        raise_message(PP_ERR_ARGUMENT, "a buffer that alltoall receives into overlaps another");
    return overlaps;
}

static bool add_all(struct future *future, PyObject *tuple, enum access access)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (!buffers_add(&future->buffers, PyTuple_GetItem(tuple, i), access))
            return false;
    return true;
}

static PyObject *alltoall(struct group *group, PyObject *arguments)
{
    PyObject *out, *in;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &out, &PyTuple_Type, &in) ||
        !group_use(group))
        return NULL;
    const int size = pp_group_size(group->library);
    if (PyTuple_Size(out) != size || PyTuple_Size(in) != size)
        return raise_message(PP_ERR_ARGUMENT,
                             "alltoall takes a buffer each way for each of the %d members, but got "
                             "%zd to send and %zd to receive into",
                             size, PyTuple_Size(out), PyTuple_Size(in));
    struct future *future = future_new(group->port, 2 * (size_t)size);
    if (!future)
        return NULL;
    const pp_chunk *chunks = future->buffers.chunks;
    if (!add_all(future, out, FOR_READING) || !add_all(future, in, FOR_WRITING) ||
        writes_overlap(chunks, (size_t)size) || !group_use(group))
        return future_posted(future, PP_ERR_ARGUMENT);
    return future_posted(
        future, pp_post_alltoall(group->library, chunks, chunks + size, future_done(future)));
}

static PyMethodDef methods[] = {
    {"close", METHOD(close_group), METH_NOARGS, NULL},
    {"describe", METHOD(describe), METH_NOARGS, NULL},
    {"set_timeout", METHOD(set_timeout), METH_O, NULL},
    {"shrink", METHOD(shrink), METH_VARARGS, NULL},
    {"barrier", METHOD(barrier), METH_NOARGS, NULL},
    {"broadcast", METHOD(broadcast), METH_VARARGS, NULL},
    {"allgather", METHOD(allgather), METH_VARARGS, NULL},
    {"reduce", METHOD(reduce), METH_VARARGS, NULL},
    {"alltoall", METHOD(alltoall), METH_VARARGS, NULL},
    {0},
};

PyType_Spec group_spec = {
    "parcelport._core.Group", sizeof(struct group), 0, TYPE_FLAGS,
    (PyType_Slot[]){{Py_tp_methods, methods}, {Py_tp_dealloc, group_dealloc}, {0}}};

PyMethodDef group_functions[] = {{"open_group", open_group, METH_VARARGS, NULL}, {0}};
