/* Posts the sends, writes and receives of a tcp rail, and turns their completions into events. */
#include <sys/mman.h>

#include "base/units.h"
#include "providers/ofi/common/leaks.h"
#include "providers/ofi/tcp/tcp.h"
#include "system/clock.h"

static struct ppi_ofi_context *take_context(struct ppi_ofi_link *link,
                                            struct ppi_operation *operation)
{
    return ppi_ofi_context_take(&ppi_tcp_rail_of(link->link.rail)->queue, &link->contexts,
                                &link->link, operation);
}

/* Converts the result of a post. An operation that a broken link refuses counts as sent and lost,
 * so the core retransmits it on the next link. */
static enum ppi_outcome outcome_of(struct ppi_ofi_link *link, ssize_t result,
                                   struct ppi_ofi_context *context)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(link->link.rail);
    if (PPI_UNLIKELY(result == -FI_EAGAIN)) {
        if (context)
            ppi_ofi_context_give(&rail->queue, context);
        rail->had_no_room = true;
        return PPI_NO_ROOM;
    }
    if (PPI_UNLIKELY(result != 0))
        ppi_ofi_break(link, (int)result);
    return context ? PPI_POSTED : PPI_COPIED;
}

enum ppi_outcome ppi_tcp_send(struct ppi_link *base, const void *frame, size_t size,
                              struct ppi_operation *operation)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(base);
    const uint64_t cookie = ppi_tcp_link_of(base)->cookie;
    /* A longer frame costs a completion, which is about 5% of its latency. Past 9,000 bytes the
     * receiver's libfabric also needs a second recv and a copy. */
    if (size <= base->rail->inject_size)
        return outcome_of(link, fi_injectdata(link->endpoint, frame, size, cookie, 0), NULL);
    return ppi_tcp_post_parts(base, frame, size, NULL, 0, operation);
}

enum ppi_outcome ppi_tcp_post_parts(struct ppi_link *base, const void *front, size_t front_size,
                                    const void *back, size_t back_size,
                                    struct ppi_operation *operation)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(base);
    struct ppi_ofi_context *context = take_context(link, operation);
    const struct iovec parts[] = {{(void *)front, front_size}, {(void *)back, back_size}};
    const struct fi_msg message = {
        .msg_iov = parts,
        .iov_count = back_size > 0 ? 2 : 1,
        .context = context ? &context->posted : NULL,
        .data = ppi_tcp_link_of(base)->cookie,
    };
    const uint64_t flags = FI_COMPLETION | FI_REMOTE_CQ_DATA;
    return outcome_of(link, context ? fi_sendmsg(link->endpoint, &message, flags) : -FI_EAGAIN,
                      context);
}

static enum ppi_outcome post_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                                   struct ppi_operation *operation, bool is_partial)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(base);
    struct ppi_transfer write = *transfer;
    write.tag ^= ppi_tcp_link_of(base)->cookie;
    if (!operation)
        return outcome_of(link,
                          fi_inject_writedata(link->endpoint, write.local, write.size, write.tag, 0,
                                              write.address, write.key),
                          NULL);
    struct ppi_ofi_context *context = take_context(link, operation);
    const uint64_t flags = is_partial      ? 0
                           : transfer->tag ? FI_REMOTE_CQ_DATA
                                           : FI_DELIVERY_COMPLETE;
    const ssize_t result =
        context ? ppi_ofi_post_rma(link->endpoint, 0, write, NULL, context, flags) : -FI_EAGAIN;
    return outcome_of(link, result, context);
}

enum ppi_outcome ppi_tcp_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation)
{
    static const struct ppi_pacer_kind kind = {post_write, PPI_MIB, ppi_clock_now,
                                               .is_ordered = true, .is_buffered = true};
    return ppi_pacer_submit(&ppi_ofi_link_of(base)->writes, &kind, transfer, operation);
}

/* Frames take the posted receives in order. So when a receive completes, all that were posted
 * before it are held by frames that are still arriving. */
static void note_held_up_to(struct ppi_tcp_rail *rail, const struct ppi_ofi_context *ended)
{
    while (ended->state != PPI_OFI_HELD) {
        struct ppi_ofi_context *first = ppi_list_first(&rail->posted);
        assert(first && rail->posted_count > 0);
        first->state = PPI_OFI_HELD;
        ppi_list_move(&rail->held, &first->node);
        rail->posted_count--;
    }
}

/* Receives are filled in order, and together they are larger than the processor's cache. So fewer
 * are posted while frames are long, and the receive that was used last is reposted first. */
static void take_back_receive(struct ppi_tcp_rail *rail, struct ppi_ofi_context *context,
                              size_t filled)
{
    enum { LONG_FRAME = 8 * PPI_KIB, FEWEST_RECEIVES = 3 };
    note_held_up_to(rail, context);
    ppi_list_remove(&context->node);
    ppi_list_prepend(&rail->to_post, &context->node);
    rail->has_received = true;
    context->size = (uint32_t)ppi_max(context->size, filled);
    rail->wanted_count = ppi_min(rail->wanted_count, PPI_TCP_RECEIVES);
    if (filled >= LONG_FRAME)
        rail->wanted_count -= rail->wanted_count > FEWEST_RECEIVES;
    else
        rail->wanted_count += rail->wanted_count < PPI_TCP_RECEIVES;
}

/* Sets the event's source, and returns the cookie that this CQ data should have been made with. For
 * data that is of no link, it returns a cookie with another upper half. */
static uint64_t identify(const struct ppi_tcp_rail *rail, uint64_t data, struct ppi_event *event)
{
    if (!rail->ofi.rail.is_service)
        return rail->cookie;
    struct ppi_entry *entry = ppi_table_find(&rail->by_cookie, data >> 32);
    if (!entry)
        return ~data;
    const struct ppi_tcp_link *link = PPI_OWNER(entry, struct ppi_tcp_link, entry);
    event->source = link->ofi.link.source;
    return link->cookie;
}

static int take_entry(struct ppi_tcp_rail *rail, const struct fi_cq_data_entry *entry,
                      struct ppi_event *event)
{
    /* This case comes first, because a remote write has no context of ours. */
    if (entry->flags & FI_REMOTE_WRITE) {
        *event = (struct ppi_event){.kind = PPI_EVENT_LANDED};
        event->tag = entry->data ^ identify(rail, entry->data, event);
        return event->source != 0 || !rail->ofi.rail.is_service;
    }
    struct ppi_ofi_context *context = ppi_ofi_context_of(entry->op_context);
    if (context->role != PPI_OFI_RECEIVE)
        return ppi_ofi_context_end(&rail->queue, context, PPI_EVENT_DONE, event);
    *event =
        (struct ppi_event){PPI_EVENT_FRAME, (uint32_t)entry->len, .frame = context->buffer->bytes};
    take_back_receive(rail, context, entry->len);
    return entry->data == identify(rail, entry->data, event);
}

/* Takes several errors at a time, because a link that breaks fails everything that it had
 * queued. */
static int take_errors(struct ppi_tcp_rail *rail, struct ppi_event *events, int most)
{
    int count = 0;
    struct fi_cq_err_entry error;
    while (count < most && ppi_ofi_queue_next_error(&rail->queue, &error)) {
        if (!error.op_context || (error.flags & FI_REMOTE_WRITE))
            continue;
        struct ppi_ofi_context *context = ppi_ofi_context_of(error.op_context);
        if (context->role == PPI_OFI_RECEIVE) {
            take_back_receive(rail, context, 0);
            continue;
        }
        if (context->link)
            ppi_ofi_break(ppi_ofi_link_of(context->link), error.err);
        count += ppi_ofi_context_end(&rail->queue, context, PPI_EVENT_FAILED, &events[count]);
    }
    return count;
}

bool ppi_tcp_add_receives(struct ppi_tcp_rail *rail)
{
    if (ppi_list_is_empty(&rail->buffers.spare) &&
        ppi_ofi_buffers_add(&rail->buffers, PPI_TCP_RECEIVES) != 0)
        return false;
    for (; !ppi_list_is_empty(&rail->buffers.spare); rail->receive_count++)
        if (!ppi_ofi_receive_take(&rail->queue, &rail->to_post, NULL, &rail->buffers))
            return false;
    return true;
}

/* A link holds at most one receive, so one receive for each link is enough. */
static bool grow_receives(struct ppi_tcp_rail *rail)
{
    return rail->receive_count < rail->ofi.link_count && ppi_tcp_add_receives(rail);
}

/* There is a receive for each link, and few are in use at once. Those that wait far back in the
 * queue give their pages back, or each peer that ever sent a burst would cost a whole buffer. */
static void release_pages(struct ppi_ofi_context *context)
{
    /* The first page stays, or every short frame would fault it in again. */
    if (context->size > PPI_FRAME_SIZE)
        madvise(context->buffer->bytes + PPI_FRAME_SIZE, context->size - PPI_FRAME_SIZE,
                MADV_DONTNEED);
    context->size = 0;
}

void ppi_tcp_post_receives(struct ppi_tcp_rail *rail)
{
    for (; rail->posted_count < rail->wanted_count; rail->posted_count++) {
        if (PPI_UNLIKELY(ppi_list_is_empty(&rail->to_post)) && !grow_receives(rail))
            return;
        struct ppi_ofi_context *context = ppi_list_first(&rail->to_post);
        if (PPI_UNLIKELY(rail->posted_count >= PPI_TCP_RECEIVES))
            release_pages(context);
        if (ppi_ofi_post_receive(rail->receives, context, rail->buffers.size) != 0)
            return;
        context->state = PPI_OFI_POSTED;
        ppi_list_move(&rail->posted, &context->node);
    }
}

/* A frame holds its receive from its first byte on, and libfabric does not report that. So while no
 * frame completes, senders that have stalled in mid-frame may be holding every posted receive. */
static void want_all_receives(struct ppi_tcp_rail *rail)
{
    rail->wanted_count = ppi_max(PPI_TCP_RECEIVES, rail->ofi.link_count);
}

static int poll_queue(struct ppi_rail *base, struct ppi_event *events, int most)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(base);
    struct ppi_ofi_queue *queue = &rail->queue;
    int count = 0;
    if (PPI_UNLIKELY(!ppi_list_is_empty(&queue->orphaned)))
        count = ppi_ofi_queue_report_orphans(queue, events, most);
    ppi_ofi_queue_fill(queue);
    for (const struct fi_cq_data_entry *entry; count < most && (entry = ppi_ofi_queue_next(queue));)
        count += take_entry(rail, entry, &events[count]);
    if (PPI_UNLIKELY(queue->has_error))
        count += take_errors(rail, &events[count], most - count);
    if (count == 0)
        ppi_tcp_post_receives(rail);
    return count;
}

int ppi_tcp_poll(struct ppi_rail *base, struct ppi_event *events, int most)
{
    return ppi_pacers_poll(&ppi_ofi_rail_of(base)->pacers, poll_queue, base, events, most);
}

/* Reposting one or two receives can wait for the next empty poll, so that it does not delay an
 * answer. */
void ppi_tcp_release(struct ppi_rail *base)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(base);
    if (rail->posted_count + 2 < PPI_TCP_RECEIVES)
        ppi_tcp_post_receives(rail);
}

bool ppi_tcp_next_change(struct ppi_rail *base, struct ppi_change *change)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(base);
    if (!rail->has_received)
        want_all_receives(rail);
    rail->has_received = false;
    return ppi_ofi_next_change(base, change);
}

static bool has_no_events(struct ppi_tcp_rail *rail)
{
    ppi_ofi_backlog_before_progress(&rail->ofi.listeners);
    ppi_ofi_pause_leak_check();
    bool has_none = rail->wait_set ? rail->wait_set->ops->wait(rail->wait_set, 0) == -FI_ETIMEDOUT
                                   : fi_trywait(rail->ofi.domain.fabric,
                                                &(struct fid *){&rail->ofi.events->fid}, 1) == 0;
    ppi_ofi_resume_leak_check();
    ppi_ofi_backlog_after_progress(&rail->ofi.listeners);
    return has_none;
}

bool ppi_tcp_arm(struct ppi_rail *base)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(base);
    bool had_no_room = rail->had_no_room;
    rail->had_no_room = false;
    want_all_receives(rail);
    ppi_tcp_post_receives(rail);
    if (had_no_room || !ppi_list_is_empty(&rail->ofi.broken) ||
        !ppi_list_is_empty(&rail->queue.orphaned) || ppi_pacers_have_events(&rail->ofi.pacers))
        return false;
    /* Completions are checked last, because they wake no sleeper and the check for events may
     * produce some. If reading them produces an event in turn, that makes the descriptor
     * readable. */
    const bool is_idle = has_no_events(rail) && !ppi_ofi_queue_fill(&rail->queue);
    const uint64_t deadline = ppi_backlog_deadline(&rail->ofi.listeners.backlog);
    base->deadline = deadline == PPI_NEVER ? 0 : deadline;
    return is_idle;
}
