/* Turns completions into events, and prepares a rail for sleep. */
#include "providers/ofi/verbs/verbs.h"

static int take_receive(struct ppi_verbs_rail *rail, struct ppi_ofi_context *context,
                        const struct fi_cq_data_entry *entry, struct ppi_event *event)
{
    /* A frame that arrived before its link was closed is still delivered. Its buffer stays valid
     * until the queue is next seen empty. */
    if (context->link)
        ppi_list_move(&rail->to_post, &context->node);
    else if (rail->ofi.rail.is_service)
        return 0;
    const uint32_t source = context->link ? context->link->source : 0;
    if (entry->flags & FI_REMOTE_WRITE) {
        *event = (struct ppi_event){.kind = PPI_EVENT_LANDED, .tag = entry->data, source};
        return 1;
    }
    if (context->link && (entry->flags & FI_REMOTE_CQ_DATA))
        ppi_verbs_apply_credit_update(ppi_verbs_link_of(context->link), (uint32_t)entry->data,
                                      entry->len > 0);
    *event = (struct ppi_event){PPI_EVENT_FRAME, (uint32_t)entry->len,
                                .frame = context->buffer->bytes, source};
    return entry->len > 0;
}

static int take_entry(struct ppi_verbs_rail *rail, struct ppi_ofi_queue *queue,
                      const struct fi_cq_data_entry *entry, struct ppi_event *event)
{
    struct ppi_ofi_context *context = ppi_ofi_context_of(entry->op_context);
    struct ppi_verbs_link *link = ppi_verbs_link_of(context->link);
    if (link)
        ppi_list_move(&rail->due, &link->due_node);
    if (context->role == PPI_OFI_RECEIVE)
        return take_receive(rail, context, entry, event);
    if (!link)
        return ppi_ofi_context_end(queue, context, PPI_EVENT_FAILED, event);
    assert(link->posted > 0);
    link->posted--;
    link->completions++;
    if (context->copy_to.iov_len > 0)
        memcpy(context->copy_to.iov_base, context->buffer->bytes, context->copy_to.iov_len);
    return ppi_ofi_context_end(queue, context, PPI_EVENT_DONE, event);
}

/* Any error is fatal to its queue pair. Closing the link then reports the posted operations. */
static void take_errors(struct ppi_ofi_queue *queue)
{
    for (struct fi_cq_err_entry error; ppi_ofi_queue_next_error(queue, &error);) {
        struct ppi_link *link = ppi_ofi_context_of(error.op_context)->link;
        if (link)
            ppi_ofi_break(ppi_ofi_link_of(link), error.err);
    }
}

static int poll_queue(struct ppi_verbs_rail *rail, struct ppi_ofi_queue *queue,
                      struct ppi_event *events, int most)
{
    int count = 0;
    if (PPI_UNLIKELY(!ppi_list_is_empty(&queue->orphaned)))
        count = ppi_ofi_queue_report_orphans(queue, events, most);
    if (!ppi_ofi_queue_fill(queue))
        return count;
    ppi_verbs_note_room(rail);
    for (const struct fi_cq_data_entry *entry; count < most && (entry = ppi_ofi_queue_next(queue));)
        count += take_entry(rail, queue, entry, &events[count]);
    if (PPI_UNLIKELY(queue->has_error))
        take_errors(queue);
    return count;
}

static int poll_queues(struct ppi_rail *base, struct ppi_event *events, int most)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base);
    int count = 0;
    PPI_EACH (struct ppi_verbs_queue, queue, &rail->queues) {
        count += poll_queue(rail, &queue->queue, &events[count], most - count);
        if (count == most) {
            /* Move this queue to the back, so that a busy queue cannot starve the others. */
            ppi_list_move(&rail->queues, &queue->node);
            break;
        }
    }
    if (count == 0)
        ppi_verbs_release(base);
    return count;
}

int ppi_verbs_poll(struct ppi_rail *base, struct ppi_event *events, int most)
{
    return ppi_pacers_poll(&ppi_ofi_rail_of(base)->pacers, poll_queues, base, events, most);
}

static void post_pending_on_links(struct ppi_verbs_rail *rail)
{
    PPI_EACH_BY (struct ppi_verbs_link, link, &rail->due, due_node)
        if (ppi_verbs_post_pending(link))
            ppi_list_remove(&link->due_node);
}

void ppi_verbs_release(struct ppi_rail *base)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base);
    PPI_EACH (struct ppi_ofi_context, receive, &rail->to_post)
        ppi_verbs_repost_receive(ppi_verbs_link_of(receive->link), receive);
    post_pending_on_links(rail);
}

bool ppi_verbs_arm(struct ppi_rail *base)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base);
    /* A link may have come up since the last poll. */
    post_pending_on_links(rail);
    if (rail->room == PPI_VERBS_SENDER_MAY_RETRY) {
        rail->room = PPI_VERBS_NO_SENDER_WAITS;
        return false;
    }
    PPI_EACH (struct ppi_verbs_queue, each, &rail->queues) {
        struct ppi_ofi_queue *queue = &each->queue;
        if (!ppi_list_is_empty(&queue->orphaned) || ppi_ofi_queue_has_entries(queue) ||
            ppi_ofi_try_wait(&rail->ofi.domain, &queue->handle->fid) != 0)
            return false;
    }
    return ppi_list_is_empty(&rail->ofi.broken) && !ppi_pacers_have_events(&rail->ofi.pacers) &&
           ppi_ofi_try_wait(&rail->ofi.domain, &rail->ofi.events->fid) == 0;
}
