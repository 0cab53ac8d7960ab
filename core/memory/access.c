/* Queues accesses, cuts them into parts, and completes them. A part travels by one of three
 * methods: as a request (request.c), as a copy by this processor (copy.c), or by RMA (rma.c). */
#include "core/memory/access.h"

#include "base/error.h"
#include "base/long_copy.h"
#include "core/link/client_watch.h"
#include "core/link/routes/route.h"
#include "core/memory/attachment.h"
#include "core/memory/copy.h"
#include "core/memory/request.h"
#include "core/memory/rma.h"
#include "core/memory/spans.h"
#include "core/parcels/async_error.h"
#include "core/parcels/send/submit.h"
#include "core/state/threads/background_alarm.h"

enum { MAX_PENDING = 1024, MAX_MEDIUM_SIZE = PPI_MIB };
/* An access with an attachment may cost a system call, so only this many start in a row. */
enum { MAX_STARTS = 32 };

static struct ppi_list *queue_of(const struct ppi_access *access)
{
    const uint64_t size = access->args.size;
    return &access->peer->memory.waiting[size <= PPI_MAX_REQUEST_DATA ? PPI_SMALL_ACCESSES
                                         : size <= MAX_MEDIUM_SIZE    ? PPI_MEDIUM_ACCESSES
                                                                      : PPI_LARGE_ACCESSES];
}

void ppi_accesses_init(struct ppi_peer *peer)
{
    for (int i = 0; i < PPI_ACCESS_QUEUES; i++)
        ppi_list_init(&peer->memory.waiting[i]);
    PPI_INIT_LISTS(&peer->memory.attaching, &peer->memory.requested, &peer->memory.rma_in_flight);
}

bool ppi_has_room_to_access(const struct ppi_peer *peer)
{
    return peer->memory.pending < MAX_PENDING;
}

static bool has_any_up_to(const struct ppi_list *accesses, const struct ppi_peer *peer,
                          uint32_t number)
{
    PPI_EACH (struct ppi_access, access, accesses)
        if (access->peer == peer && !ppi_is_before(number, access->number))
            return true;
    return false;
}

bool ppi_accesses_have_left(const struct ppi_peer *peer, uint32_t number)
{
    PPI_EACH (struct ppi_part, part, &peer->memory.rma_in_flight)
        if (!part->access->is_retained && !ppi_is_before(number, part->access->number))
            return false;
    for (int i = 0; i < PPI_ACCESS_QUEUES; i++)
        if (has_any_up_to(&peer->memory.waiting[i], peer, number))
            return false;
    return !has_any_up_to(&peer->memory.attaching, peer, number) &&
           (peer->memory.pending == 0 || !has_any_up_to(&peer->lane->memory.copying, peer, number));
}

struct ppi_range ppi_access_next(const struct ppi_access *access)
{
    const struct ppi_part *retransmits = ppi_list_first(&access->retransmits);
    return retransmits ? retransmits->range
                       : (struct ppi_range){access->started, access->args.size - access->started};
}

bool ppi_access_would_end(const struct ppi_access *access, uint64_t size)
{
    bool is_only_range = ppi_list_is_empty(&access->retransmits) ||
                         (access->retransmits.next == access->retransmits.previous &&
                          access->started == access->args.size);
    return access->needs_last_part && access->rma_in_flight == 0 && is_only_range &&
           size == ppi_access_next(access).size;
}

void ppi_access_consume(struct ppi_access *access, uint64_t size, bool is_last)
{
    assert(size <= ppi_access_next(access).size && (!is_last || access->needs_last_part));
    access->needs_last_part &= !is_last;
    struct ppi_part *retransmits = ppi_list_first(&access->retransmits);
    if (!retransmits) {
        access->started += size;
        return;
    }
    retransmits->range =
        (struct ppi_range){retransmits->range.start + size, retransmits->range.size - size};
    if (retransmits->range.size == 0)
        ppi_part_free(ppi_list_pop(&access->retransmits));
}

struct ppi_part *ppi_part_new(struct ppi_access *access, uint64_t size, bool is_last)
{
    struct ppi_part *part = ppi_pool_take(&access->peer->lane->pool, sizeof *part);
    if (part)
        *part = (struct ppi_part){
            .access = access, .range = {ppi_access_next(access).start, size}, .is_last = is_last};
    else
        access->status = PP_ERR_MEMORY;
    return part;
}

void ppi_part_free(struct ppi_part *part)
{
    ppi_pool_give(&part->access->peer->lane->pool, part, sizeof *part);
}

void ppi_part_note_start(struct ppi_part *part, struct ppi_list *list)
{
    ppi_access_consume(part->access, part->range.size, part->is_last);
    part->access->in_flight++;
    ppi_list_append(list, &part->node);
}

static bool has_part_to_start(const struct ppi_access *access)
{
    return access->status == PP_OK && (ppi_access_next(access).size > 0 ||
                                       (access->needs_last_part && access->rma_in_flight == 0));
}

void ppi_access_leave_backlog(struct ppi_access *access)
{
    access->peer->lane->backlog -= access->backlog;
    access->backlog = 0;
}

static void free_access(struct ppi_access *access)
{
    assert(access->in_flight == 0 && access->rma_in_flight == 0);
    pp_port *lane = access->peer->lane;
    for (struct ppi_part *part; (part = ppi_list_pop(&access->retransmits));)
        ppi_part_free(part);
    if (access->attachment)
        ppi_attachment_drop(access->attachment);
    if (access->buffer.size > 0)
        ppi_buffer_close(lane, &access->buffer);
    if (access->spans)
        ppi_spans_free(lane, access->spans);
    ppi_access_leave_backlog(access);
    ppi_pool_give(&lane->pool, access, sizeof *access);
}

static void finish_if_idle(struct ppi_access *access)
{
    if (access->in_flight > 0)
        return;
    struct ppi_peer *peer = access->peer;
    if (access->status != PP_OK && !access->completion && !ppi_peer_is_lost(peer))
        ppi_async_error_note(peer, access->status);
    ppi_completion_queue(access->completion, access->status);
    ppi_list_remove(&access->node);
    peer->memory.pending -= !access->is_retained;
    free_access(access);
    if (peer->memory.awaits_room)
        ppi_peer_schedule_outbox(peer);
}

void ppi_part_end(struct ppi_part *part, pp_status status)
{
    struct ppi_access *access = part->access;
    struct ppi_peer *peer = access->peer;
    assert(access->in_flight > 0);
    access->in_flight--;
    ppi_note_access_step(peer, access->number);
    ppi_list_remove(&part->node);
    if (status == PP_AGAIN) {
        access->needs_last_part |= part->is_last;
        peer->memory.pending += access->is_retained;
        access->is_retained = false;
        ppi_note_activity(peer);
    } else if (access->status == PP_OK) {
        access->status = status;
    }
    if (status == PP_AGAIN && part->range.size > 0)
        ppi_list_append(&access->retransmits, &part->node);
    else
        ppi_part_free(part);

    if (!has_part_to_start(access)) {
        finish_if_idle(access);
        return;
    }
    if (!ppi_is_listed(&access->node))
        ppi_list_prepend(queue_of(access), &access->node);
    ppi_peer_schedule_outbox(peer);
}

/* Chooses the method for the next part, and tries to start the part. */
static enum ppi_attempt start_part(struct ppi_access *access, size_t *allowance)
{
    const struct ppi_peer *peer = access->peer;
    const struct ppi_attachment *attachment = access->attachment;
    if (ppi_peer_is_lost(peer) || (attachment && attachment->is_revoked)) {
        access->status = !ppi_peer_is_lost(peer) ? PP_ERR_ACCESS : peer->failure;
        return PPI_PART_CONTINUE;
    }
    bool has_bytes = ppi_access_next(access).size > 0;
    if (peer->rank == peer->lane->job->rank && has_bytes)
        return ppi_copy_start_self(access, allowance);
    if (!attachment || attachment->needs_requests || access->needs_requests)
        return ppi_request_start(access);
    if (!ppi_main_rail(peer)->local_memory)
        return ppi_rma_start(access);
    return has_bytes ? ppi_copy_start(access, allowance) : ppi_request_start(access);
}

/* Schedules only the peer of the first access that waits to copy, so that a progress round copies
 * no more with many peers than with one. */
static void schedule_next_copy(const pp_port *lane)
{
    const struct ppi_access *first = ppi_list_first(&lane->memory.copying);
    if (first)
        ppi_peer_schedule(first->peer);
}

/* Starts as many parts as possible. Returns false if the access is blocked, and then leaves the
 * access on its list. `allowance` is the number of bytes that may still be copied. */
static bool start(struct ppi_access *access, size_t *allowance)
{
    struct ppi_peer *peer = access->peer;
    while (has_part_to_start(access)) {
        switch (start_part(access, allowance)) {
        case PPI_PART_CONTINUE:
            break;
        case PPI_PART_BLOCKED:
            return false;
        case PPI_PART_ATTACHING:
            ppi_list_move(&peer->memory.attaching, &access->node);
            return true;
        case PPI_PART_YIELD:
            ppi_list_move(&peer->lane->memory.copying, &access->node);
            schedule_next_copy(peer->lane);
            return true;
        }
    }
    ppi_list_remove(&access->node);
    finish_if_idle(access);
    return true;
}

/* The accesses copy round-robin, so a short access overtakes a long one. A progress round serves a
 * peer twice, but raises `lane->burst` only once, which limits the round to one slice. */
static void copy_next_slice(pp_port *lane)
{
    size_t allowance = lane->memory.last_slice_burst == lane->burst ? 0 : PPI_COPY_SLICE;
    lane->memory.last_slice_burst = lane->burst;
    for (struct ppi_access *first;
         allowance > 0 && (first = ppi_list_first(&lane->memory.copying));)
        if (!start(first, &allowance))
            ppi_list_move(queue_of(first), &first->node);
    schedule_next_copy(lane);
}

/* Returns whether any part was started. */
static bool start_queue(struct ppi_list *queue)
{
    bool has_started = false;
    unsigned starts = 0;
    for (struct ppi_access *first; (first = ppi_list_first(queue)); has_started = true) {
        starts += first->attachment != NULL;
        if (starts > MAX_STARTS) {
            ppi_peer_schedule_outbox(first->peer);
            break;
        }
        const uint64_t started = first->started;
        if (!start(first, &(size_t){0}))
            return has_started || first->started != started;
    }
    return has_started;
}

void ppi_accesses_end_attaching(struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_access, access, &peer->memory.attaching)
        ppi_list_move(queue_of(access), &access->node);
}

/* The queue that is served first may take all the room, so the queues take turns to be first. */
void ppi_accesses_start(struct ppi_peer *peer)
{
    const int first = peer->memory.first_queue;
    bool has_started = false;
    if (peer->memory.has_flush_due)
        ppi_rma_post_flushes(peer);
    for (int i = first; i < first + PPI_ACCESS_QUEUES; i++)
        if (start_queue(&peer->memory.waiting[i % PPI_ACCESS_QUEUES]) && !has_started) {
            peer->memory.first_queue = (uint8_t)((i + 1) % PPI_ACCESS_QUEUES);
            has_started = true;
        }
    if (peer->memory.awaits_room && ppi_has_room_to_access(peer)) {
        peer->memory.awaits_room = false;
        peer->lane->events++;
    }
}

void ppi_accesses_progress(struct ppi_peer *peer)
{
    const struct ppi_access *next_copy = ppi_list_first(&peer->lane->memory.copying);
    if (next_copy && next_copy->peer == peer)
        copy_next_slice(peer->lane);
    if (!ppi_peer_is_disconnected(peer))
        return;
    PPI_EACH (struct ppi_part, part, &peer->memory.requested)
        ppi_part_end(part, peer->failure);
    ppi_rma_abandon(peer);
    ppi_accesses_end_attaching(peer);
    ppi_accesses_start(peer);
}

static void init_access(struct ppi_access *access, struct ppi_peer *peer,
                        const struct ppi_access_args *args)
{
    /* Member by member, to avoid clearing `copy`. */
    access->peer = peer;
    access->args = *args;
    access->completion = NULL;
    access->attachment = NULL;
    access->status = PP_OK;
    access->number = ++peer->memory.last_access;
    access->started = access->in_flight = access->rma_in_flight = 0;
    access->needs_last_part = args->opcode == PPI_PUT_SIGNAL || args->size == 0;
    access->needs_requests = access->is_retained = false;
    access->spans = NULL;
    access->striping = (struct ppi_striping){
        .size = args->size, .direction = args->opcode == PPI_GET ? PPI_INBOUND : PPI_OUTBOUND};
    ppi_list_init(&access->node);
    ppi_list_init(&access->retransmits);
    access->buffer.size = 0;
}

static void open_buffer(struct ppi_access *access)
{
    const struct ppi_access_args *args = &access->args;
    if (args->size > PPI_COPIED_PUT) {
        ppi_buffer_open(access->peer->lane, &access->buffer, (pp_chunk){args->local, args->size},
                        PPI_OF_PROGRAM);
    } else if (ppi_is_put(args->opcode)) {
        ppi_buffer_read(ppi_buffer_of(args->local, args->size), 0, access->copy, args->size);
        access->args.local = access->copy;
    }
}

pp_status ppi_access_begin(struct ppi_peer *peer, const struct ppi_access_args *args,
                           const pp_span *spans, size_t span_count, bool needs_attachment,
                           pp_done done)
{
    ppi_assert_locked(peer->lane);
    const uint64_t memory = sizeof(struct ppi_access) + (spans ? ppi_spans_size(span_count) : 0);
    pp_status status = ppi_check_backlog(peer, memory);
    if (status != PP_OK)
        return status;
    struct ppi_access *access = ppi_pool_take(&peer->lane->pool, sizeof *access);
    if (!access)
        return ppi_out_of_memory("an access");
    init_access(access, peer, args);
    access->backlog = ppi_running_lane ? memory : 0;
    peer->lane->backlog += access->backlog;
    if (!spans)
        open_buffer(access);
    else if (!(access->spans = ppi_spans_new(peer->lane, spans, span_count)))
        status = ppi_out_of_memory("a list of spans");
    if (status == PP_OK && needs_attachment)
        status = ppi_attachment_hold(peer, args->region, &access->attachment);
    if (status == PP_OK && done.call && !(access->completion = ppi_completion_new(peer, done)))
        status = ppi_out_of_memory("a completion");
    if (status != PP_OK) {
        free_access(access);
        return status;
    }

    /* A new access must not overtake the waiting accesses of its size class, or they could
     * starve. */
    struct ppi_list *waiting = queue_of(access);
    bool is_first = ppi_list_is_empty(waiting);
    peer->memory.pending++;
    ppi_note_activity(peer);
    ppi_list_append(waiting, &access->node);
    if (is_first)
        start(access, &(size_t){PPI_COPY_SLICE});
    return PP_OK;
}
