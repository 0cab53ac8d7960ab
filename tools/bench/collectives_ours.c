/* parcelport in the benchmark of collectives: it posts each one on a group, and waits in pp_wait.
 */
#include <stdlib.h>
#include <string.h>

#include <parcelport.h>

#include "basics.h"
#include "collectives.h"

static pp_port *port;
static pp_group *group;
static pp_chunk *out, *in;
static int under_way, arrivals;
static pp_action message;
char last_message[1 << 16]; /* Not static, or the compiler would drop the copy. */

static void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

static void on_message(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    if (parcel->size > sizeof last_message)
        die("fan_in", "its messages are too long");
    memcpy(last_message, parcel->data, parcel->size);
    arrivals++;
}

static void fan_in(const struct call *call)
{
    const int expected = pp_rank(port) == 0 ? POSTED_TOGETHER * (pp_size(port) - 1) : 0;
    for (int i = 0; pp_rank(port) > 0 && i < POSTED_TOGETHER; i++)
        check(pp_send(port, 0, message, call->mine, call->count * sizeof(float)));
    while (arrivals < expected)
        check(pp_wait(port, -1));
    arrivals -= expected;
}

/* The library sees for itself that ranks outnumber the cores. */
void library_start(bool yields, int *rank, int *ranks)
{
    (void)yields;
    check(pp_open(NULL, &port));
    check(pp_register(port, "message", on_message, NULL, &message));
    check(pp_start(port));
    *rank = pp_rank(port);
    *ranks = pp_size(port);
    check(pp_group_open(port, NULL, *ranks, 0, &group));
    out = calloc(2 * (size_t)*ranks, sizeof *out);
    if (!out)
        die("chunks", "no memory");
    in = out + *ranks;
}

static void on_done(pp_port *lane, pp_status status, void *user)
{
    (void)lane, (void)user;
    check(status);
    under_way--;
}

static pp_status post(const struct call *call, size_t offset)
{
    const pp_done done = {on_done, NULL};
    const size_t count = call->count, size = count * sizeof(float);
    float *mine = call->mine + offset, *result = call->result + offset;
    under_way++;
    switch (call->kind) {
    case BARRIER:
    case FAN_IN:
        return pp_post_barrier(group, done);
    case BROADCAST:
        return pp_post_broadcast(group, call->root,
                                 call->root == pp_group_index(group) ? mine : result, size, done);
    case REDUCE:
        return pp_post_reduce(group, call->root, mine, result, count, PP_FLOAT, PP_SUM, done);
    case REDUCE_SCATTER:
        return pp_post_reduce_scatter(group, mine, result, count, PP_FLOAT, PP_SUM, done);
    case ALLGATHER:
        return pp_post_allgather(group, mine, result, size, done);
    case ALLTOALL:
        for (size_t i = 0, members = (size_t)pp_group_size(group); i < members; i++) {
            out[i] = (pp_chunk){mine + i * count, size};
            in[i] = (pp_chunk){result + i * count, size};
        }
        return pp_post_alltoall(group, out, in, done);
    default:
        return pp_post_allreduce(group, mine, result, count, PP_FLOAT, PP_SUM, done);
    }
}

void library_call(const struct call *call)
{
    if (call->kind == FAN_IN)
        fan_in(call);
    for (size_t i = 0; i < (call->kind == MANY ? POSTED_TOGETHER : 1); i++)
        check(post(call, i * call->count));
    while (under_way > 0)
        check(pp_wait(port, -1));
}

double library_maximum(double value)
{
    check(pp_allreduce(port, &value, 1, PP_DOUBLE, PP_MAX));
    return value;
}

void library_end(void)
{
    check(pp_close(port));
    free(out);
}
