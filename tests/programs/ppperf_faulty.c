/* Spoils one operation in each of ppperf's tests, as a faulty library would: the seventh of a port.
 * Where bytes are sent, it changes the one in the middle. It also cuts short ppperf's waits for
 * a message, so that a test of a silent peer need not sit them out. */
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <parcelport.h>

#include "tests/wrap.h"

WRAP(pp_open);
WRAP(pp_send);
WRAP(pp_post);
WRAP(pp_call);
WRAP(pp_put);
WRAP(pp_put_signal);
WRAP(pp_get);
WRAP(pp_atomic);
WRAP(pp_broadcast);
WRAP(pp_allgather);
WRAP(pp_allreduce);
WRAP(pp_post_broadcast);
WRAP(pp_post_reduce);
WRAP(pp_post_allreduce);
WRAP(pp_post_reduce_scatter);
WRAP(pp_post_allgather);
WRAP(pp_post_alltoall);
WRAP(poll);

static unsigned operations;
static pp_port *opened;

/* Only the rank FAULTY_RANK spoils anything. */
static int is_spoilt(const pp_port *port, size_t size)
{
    const char *rank = getenv("FAULTY_RANK");
    return size > 0 && ++operations == 7 && rank && pp_rank(port) == strtol(rank, NULL, 10);
}

static const void *perhaps_spoilt(const pp_port *port, const void *data, size_t size)
{
    static char copy[1 << 20];
    if (!is_spoilt(port, size))
        return data;
    memcpy(copy, data, size);
    copy[size / 2] ^= 1;
    return copy;
}

static pp_status spoil_result(const pp_port *port, pp_status status, void *data, size_t size)
{
    if (is_spoilt(port, size))
        ((char *)data)[size / 2] ^= 1;
    return status;
}

pp_status wrapped_pp_open(const char *settings, pp_port **port)
{
    operations = 0;
    const pp_status status = real_pp_open(settings, port);
    opened = *port;
    return status;
}

pp_status wrapped_pp_send(pp_port *port, int rank, pp_action action, const void *data, size_t size)
{
    return real_pp_send(port, rank, action, perhaps_spoilt(port, data, size), size);
}

/* What was not taken is tried again, and does not count. */
static pp_status counted(pp_status status)
{
    operations -= status == PP_AGAIN;
    return status;
}

pp_status wrapped_pp_post(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                          const pp_chunk *chunks, size_t chunk_count, pp_done done)
{
    pp_chunk copies[8];
    memcpy(copies, chunks, chunk_count * sizeof *chunks);
    pp_chunk *last = &copies[chunk_count - 1];
    last->data = perhaps_spoilt(port, last->data, last->size);
    return counted(real_pp_post(port, rank, action, data, size, copies, chunk_count, done));
}

pp_status wrapped_pp_call(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                          int timeout_ms, pp_handler on_reply, void *user, pp_call_id *id)
{
    return real_pp_call(port, rank, action, perhaps_spoilt(port, data, size), size, timeout_ms,
                        on_reply, user, id);
}

pp_status wrapped_pp_put(pp_port *port, const pp_remote *to, uint64_t offset, const void *data,
                         size_t size, pp_done done)
{
    return counted(real_pp_put(port, to, offset, perhaps_spoilt(port, data, size), size, done));
}

pp_status wrapped_pp_put_signal(pp_port *port, const pp_remote *to, uint64_t offset,
                                const void *data, size_t size, uint64_t value, pp_done done)
{
    return counted(
        real_pp_put_signal(port, to, offset, perhaps_spoilt(port, data, size), size, value, done));
}

/* This one gets the first message again. */
pp_status wrapped_pp_get(pp_port *port, const pp_remote *from, uint64_t offset, void *data,
                         size_t size, pp_done done)
{
    return counted(real_pp_get(port, from, is_spoilt(port, size) ? 0 : offset, data, size, done));
}

pp_status wrapped_pp_atomic(pp_port *port, const pp_remote *at, uint64_t offset, pp_atomic_op op,
                            uint64_t operand, uint64_t expected, uint64_t *previous, pp_done done)
{
    operand += is_spoilt(port, sizeof operand) ? 100 : 0;
    return counted(real_pp_atomic(port, at, offset, op, operand, expected, previous, done));
}

pp_status wrapped_pp_broadcast(pp_port *port, int root, void *data, size_t size)
{
    return real_pp_broadcast(port, root, (void *)perhaps_spoilt(port, data, size), size);
}

pp_status wrapped_pp_allgather(pp_port *port, const void *mine, void *everyones, size_t size)
{
    if (size == sizeof(pp_remote))
        return real_pp_allgather(port, mine, everyones, size);
    return spoil_result(port, real_pp_allgather(port, mine, everyones, size), everyones, size);
}

pp_status wrapped_pp_allreduce(pp_port *port, void *values, size_t count, pp_type type,
                               pp_reduce_op op)
{
    const pp_status status = real_pp_allreduce(port, values, count, type, op);
    return spoil_result(port, status, values, type == PP_DOUBLE ? count * sizeof(double) : 0);
}

/* ppperf has one collective of a group under way at a time. */
static struct {
    pp_done done;
    pp_chunk result;
} posted;

static void spoil_posted(pp_port *port, pp_status status, void *user)
{
    (void)user;
    spoil_result(port, status, (void *)posted.result.data, posted.result.size);
    posted.done.call(port, status, posted.done.user);
}

static pp_done spoiling(pp_done done, const void *result, size_t size)
{
    posted.done = done;
    posted.result = (pp_chunk){result, size};
    return (pp_done){spoil_posted, NULL};
}

pp_status wrapped_pp_post_broadcast(pp_group *group, int root, void *data, size_t size,
                                    pp_done done)
{
    const bool is_root = pp_group_index(group) == root;
    return real_pp_post_broadcast(
        group, root, is_root ? (void *)perhaps_spoilt(opened, data, size) : data, size, done);
}

pp_status wrapped_pp_post_reduce(pp_group *group, int root, const void *mine, void *result,
                                 size_t count, pp_type type, pp_reduce_op op, pp_done done)
{
    return real_pp_post_reduce(group, root, mine, result, count, type, op,
                               spoiling(done, result, count * sizeof(float)));
}

pp_status wrapped_pp_post_allreduce(pp_group *group, const void *mine, void *result, size_t count,
                                    pp_type type, pp_reduce_op op, pp_done done)
{
    return real_pp_post_allreduce(group, mine, result, count, type, op,
                                  spoiling(done, result, count * sizeof(float)));
}

pp_status wrapped_pp_post_reduce_scatter(pp_group *group, const void *mine, void *result,
                                         size_t count, pp_type type, pp_reduce_op op, pp_done done)
{
    return real_pp_post_reduce_scatter(group, mine, result, count, type, op,
                                       spoiling(done, result, count * sizeof(float)));
}

pp_status wrapped_pp_post_allgather(pp_group *group, const void *mine, void *everyones, size_t size,
                                    pp_done done)
{
    return real_pp_post_allgather(group, mine, everyones, size, spoiling(done, everyones, size));
}

pp_status wrapped_pp_post_alltoall(pp_group *group, const pp_chunk *out, const pp_chunk *in,
                                   pp_done done)
{
    return real_pp_post_alltoall(group, out, in, spoiling(done, in->data, in->size));
}

/* The few seconds that a stray connection gets are not shortened, nor is a wait with no limit. */
int wrapped_poll(struct pollfd *fds, nfds_t count, int milliseconds)
{
    return real_poll(fds, count, milliseconds > 10000 && getenv("IMPATIENT") ? 1 : milliseconds);
}
