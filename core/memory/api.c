/* The puts, the gets, pp_atomic and pp_describe: validates a pp_remote and an access, and tries the
 * fast paths. */
#include <inttypes.h>

#include "base/error.h"
#include "core/link/connection.h"
#include "core/link/routes/link_setup.h"
#include "core/memory/copy.h"
#include "core/memory/request.h"
#include "core/memory/rma.h"
#include "core/memory/spans.h"
#include "core/state/threads/lock.h"

/* Replaces the owner's rank by this port's number for the owner. Returns false if there is none. */
static inline bool find_owner(struct ppi_job *job, struct ppi_remote *remote)
{
    if (PPI_LIKELY(remote->job == job->id))
        return remote->rank < (uint32_t)job->size;
    const int number = ppi_connection_to_owner(job, remote->job, remote->rank);
    remote->rank = (uint32_t)number;
    return number >= 0;
}

static inline pp_status read_remote(const pp_port *lane, const pp_remote *given,
                                    struct ppi_remote *remote, const char *caller)
{
    const pp_status status = ppi_require_phase(lane, PPI_RUNNING, caller);
    if (status != PP_OK)
        return status;
    if (!given)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: the pp_remote is NULL", caller);
    if (!ppi_remote_read(given, remote) || !find_owner(lane->job, remote))
        return ppi_fail(PP_ERR_ACCESS,
                        "%s: the pp_remote is damaged, or is of another job whose owner is not "
                        "connected",
                        caller);
    return PP_OK;
}

pp_status pp_describe(const pp_port *port, const pp_remote *remote, int *owner, uint64_t *size,
                      unsigned *rights)
{
    struct ppi_remote fields = {0};
    const pp_status status = read_remote(port, remote, &fields, "pp_describe");
    if (status != PP_OK)
        return status;
    if (owner)
        *owner = (int)fields.rank;
    if (size)
        *size = fields.size;
    if (rights)
        *rights = fields.traits & (PP_READ | PP_WRITE);
    return PP_OK;
}

static pp_status check_access(const struct ppi_remote *remote, const struct ppi_access_args *args,
                              const char *caller)
{
    bool is_atomic = ppi_is_atomic(args->opcode);
    unsigned missing =
        ppi_rights_for(args->opcode, is_atomic && args->local) & ~(unsigned)remote->traits;
    if (!ppi_is_within(args->offset, args->size, remote->size))
        return ppi_fail(PP_ERR_ACCESS,
                        "%s: %" PRIu64 " bytes at offset %" PRIu64 " are outside rank %u's region "
                        "of %" PRIu64 " bytes",
                        caller, args->size, args->offset, remote->rank, remote->size);
    if (missing)
        return ppi_fail(PP_ERR_ACCESS, "%s: rank %u exposed that region without %s", caller,
                        remote->rank, missing & PP_WRITE ? "PP_WRITE" : "PP_READ");
    if (is_atomic && (remote->misalignment + args->offset) % sizeof(uint64_t) != 0)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "%s: the word at offset %" PRIu64 " is not aligned to 8 bytes", caller,
                        args->offset);
    if (!is_atomic && !args->local && args->size > 0)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: data is NULL, but its size is %" PRIu64, caller,
                        args->size);
    if (args->opcode == PPI_PUT_SIGNAL && !(remote->traits & PPI_TAKES_SIGNALS))
        return ppi_fail(PP_ERR_ACCESS, "%s: rank %u exposed that region with no on_signal", caller,
                        remote->rank);
    return PP_OK;
}

/* Whether the access should reach the region directly. A small access is cheaper as a request,
 * which shares a frame with other traffic and needs no ATTACH round trip. */
static bool needs_attachment(const struct ppi_peer *peer, const struct ppi_remote *remote,
                             const struct ppi_access_args *args)
{
    const struct ppi_rail *rail = ppi_main_rail(peer);
    bool is_large = args->size > PPI_MAX_REQUEST_DATA;
    if (peer->rank == peer->lane->job->rank || remote->size == 0)
        return false;
    if (!rail->local_memory)
        return rail->caps.rma_put && (is_large || ppi_signal_fits(rail, args));
    /* As a request, a tiny put and its signal cross in one cache line. A copy would need two. */
    return is_large || (remote->traits & PPI_IS_SHARED &&
                        args->size > (args->opcode == PPI_PUT_SIGNAL ? PPI_TINY_PUT : 0));
}

static pp_status check_room(struct ppi_peer *peer, const char *caller)
{
    if (ppi_has_room_to_access(peer) || ppi_running_lane)
        return PP_OK;
    peer->memory.awaits_room = true;
    return ppi_fail(PP_AGAIN,
                    "%s: too much is waiting for that rank; make progress, then try again", caller);
}

static pp_status begin(pp_port *lane, const struct ppi_remote *remote,
                       const struct ppi_access_args *args, pp_done done, const char *caller)
{
    struct ppi_peer *peer;
    pp_status status = ppi_peer_connect(lane, (int)remote->rank, &peer);
    if (status != PP_OK)
        return status;
    bool attaches = needs_attachment(peer, remote, args);
    if (attaches && remote->traits & PPI_IS_SHARED && ppi_copy_try_whole(peer, args, done))
        return PP_OK;
    if (!done.call && !attaches && args->size <= PPI_MAX_REQUEST_DATA &&
        peer->rank != lane->job->rank &&
        ppi_list_is_empty(&peer->memory.waiting[PPI_SMALL_ACCESSES]) &&
        ppi_request_try_unanswered(peer, args))
        return PP_OK;
    status = check_room(peer, caller);
    return status == PP_OK ? ppi_access_begin(peer, args, NULL, 0, attaches, done) : status;
}

static PPI_OUT_OF_LINE pp_status check_and_begin(pp_port *lane, const pp_remote *given,
                                                 struct ppi_access_args *args, pp_done done,
                                                 const char *caller)
{
    struct ppi_remote remote = {0};
    pp_status status = read_remote(lane, given, &remote, caller);
    if (status == PP_OK)
        status = check_access(&remote, args, caller);
    if (status != PP_OK)
        return status;
    args->region = remote.region;
    ppi_lock(lane);
    return ppi_unlock_with(lane, begin(lane, &remote, args, done, caller));
}

pp_status pp_put(pp_port *port, const pp_remote *to, uint64_t offset, const void *data, size_t size,
                 pp_done done)
{
    struct ppi_access_args args = {PPI_PUT, .offset = offset, .size = size, .local = (void *)data};
    return check_and_begin(port, to, &args, done, "pp_put");
}

pp_status pp_get(pp_port *port, const pp_remote *from, uint64_t offset, void *data, size_t size,
                 pp_done done)
{
    struct ppi_access_args args = {PPI_GET, .offset = offset, .size = size, .local = data};
    return check_and_begin(port, from, &args, done, "pp_get");
}

/* ---- Many spans ---- */

struct many {
    struct ppi_access_args args;
    const pp_span *spans;
    size_t count;
    uint64_t longest;
};

/* Also sums the spans' sizes, and finds the longest. */
static pp_status check_spans(const struct ppi_remote *remote, struct many *many, const char *caller)
{
    struct ppi_access_args one = many->args;
    pp_status status = check_access(remote, &one, caller);
    if (status != PP_OK)
        return status;
    if (many->count > PPI_MAX_CHUNKS)
        return ppi_fail(PP_ERR_LIMIT, "%s: an access has at most %d spans, not %zu", caller,
                        PPI_MAX_CHUNKS, many->count);
    if (!many->spans && many->count > 0)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: spans is NULL, but their count is %zu", caller,
                        many->count);
    for (size_t i = 0; i < many->count; i++) {
        one.offset = many->spans[i].offset;
        one.size = many->spans[i].size;
        one.local = many->spans[i].data;
        status = check_access(remote, &one, caller);
        if (status != PP_OK)
            return ppi_fail(status, "%s (span %zu)", pp_last_error(), i);
        if (__builtin_add_overflow(many->args.size, one.size, &many->args.size))
            return ppi_fail(PP_ERR_LIMIT, "%s: the spans add up to more than 64 bits hold", caller);
        many->longest = ppi_max(many->longest, one.size);
    }
    return PP_OK;
}

static pp_status begin_spans(pp_port *lane, const struct ppi_remote *remote,
                             const struct many *many, pp_done done, const char *caller)
{
    struct ppi_peer *peer;
    pp_status status = ppi_peer_connect(lane, (int)remote->rank, &peer);
    if (status == PP_OK)
        status = check_room(peer, caller);
    if (status != PP_OK)
        return status;
    /* The longest span decides whether any span may reach the region directly. */
    const struct ppi_access_args longest = {PPI_PUT, .size = many->longest};
    const bool is_mapped = ppi_main_rail(peer)->local_memory && remote->traits & PPI_IS_SHARED;
    const bool attaches = needs_attachment(peer, remote, &longest) &&
                          (is_mapped || !ppi_is_short_span(peer, many->longest));
    return ppi_access_begin(peer, &many->args, many->spans, many->count, attaches, done);
}

static pp_status access_many(pp_port *lane, const pp_remote *given, struct many *many, pp_done done,
                             const char *caller)
{
    struct ppi_remote remote = {0};
    pp_status status = read_remote(lane, given, &remote, caller);
    if (status == PP_OK)
        status = check_spans(&remote, many, caller);
    if (status != PP_OK)
        return status;
    many->args.region = remote.region;
    ppi_lock(lane);
    return ppi_unlock_with(lane, many->args.size == 0
                                     ? begin(lane, &remote, &many->args, done, caller)
                                     : begin_spans(lane, &remote, many, done, caller));
}

pp_status pp_get_many(pp_port *port, const pp_remote *from, const pp_span *spans, size_t count,
                      pp_done done)
{
    struct many many = {{.opcode = PPI_GET}, spans, count, 0};
    return access_many(port, from, &many, done, "pp_get_many");
}

pp_status pp_put_many(pp_port *port, const pp_remote *to, const pp_span *spans, size_t count,
                      const uint64_t *signal, pp_done done)
{
    struct many many = {
        {signal ? PPI_PUT_SIGNAL : PPI_PUT, .value = signal ? *signal : 0}, spans, count, 0};
    return access_many(port, to, &many, done, "pp_put_many");
}

/* ---- Signals and atomics ---- */

static PPI_OUT_OF_LINE pp_status put_signal_general(pp_port *lane, const pp_remote *to,
                                                    uint64_t offset, const void *data, size_t size,
                                                    uint64_t value, pp_done done)
{
    struct ppi_access_args args = {PPI_PUT_SIGNAL, 0, offset, size, (void *)data, value, 0};
    return check_and_begin(lane, to, &args, done, "pp_put_signal");
}

/* The fast path, which sets the latency within a host, sends a tiny put in the link's slot. */
pp_status pp_put_signal(pp_port *port, const pp_remote *to, uint64_t offset, const void *data,
                        size_t size, uint64_t value, pp_done done)
{
    const unsigned needs = PP_WRITE | PPI_TAKES_SIGNALS;
    struct ppi_remote remote;
    if (PPI_UNLIKELY(!port || !to || !data || done.call || size > PPI_TINY_PUT ||
                     !ppi_remote_read(to, &remote) || !port->reachable ||
                     !find_owner(port->job, &remote) || (remote.traits & needs) != needs ||
                     !ppi_is_within(offset, size, remote.size)))
        return put_signal_general(port, to, offset, data, size, value, done);

    ppi_lock(port);
    struct ppi_peer *peer = ppi_peer_find_reachable(port, (int)remote.rank);
    bool is_sent = peer && ppi_request_send_alone(peer, remote.region, offset, data, size, value);
    ppi_unlock(port);
    return PPI_LIKELY(is_sent) ? PP_OK
                               : put_signal_general(port, to, offset, data, size, value, done);
}

pp_status pp_atomic(pp_port *port, const pp_remote *at, uint64_t offset, pp_atomic_op op,
                    uint64_t operand, uint64_t expected, uint64_t *previous, pp_done done)
{
    if ((unsigned)op > PP_ATOMIC_COMPARE_SWAP)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_atomic: there is no operation %d", (int)op);
    struct ppi_access_args args = {(enum ppi_opcode)op, 0,       offset,  sizeof(uint64_t),
                                   (void *)previous,    operand, expected};
    return check_and_begin(port, at, &args, done, "pp_atomic");
}
