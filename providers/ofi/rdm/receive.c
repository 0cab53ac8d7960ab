/* Reads the completion queue, puts each link's messages in order, and reports to the core. */
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"

enum { RECEIVES = 2 * PPI_RDM_BUFFERS };

static enum ppi_rdm_message_kind kind_of(const struct ppi_ofi_context *context)
{
    return (enum ppi_rdm_message_kind)ppi_rdm_envelope_of(context)->kind;
}

/* Returns NULL for a message from outside the job, or from a link that has been closed. */
static struct ppi_rdm_link *find_link(const struct ppi_rdm_rail *rail,
                                      const struct ppi_rdm_envelope *envelope)
{
    struct ppi_entry *entry = ppi_table_find(&rail->by_cookie, envelope->cookie);
    struct ppi_rdm_link *link = entry ? PPI_OWNER(entry, struct ppi_rdm_link, cookie) : NULL;
    return link && link->state >= PPI_RDM_PROBING ? link : NULL;
}

static void take_in_order(struct ppi_rdm_rail *rail, struct ppi_rdm_link *link,
                          struct ppi_ofi_context *context)
{
    assert(ppi_rdm_envelope_of(context)->sequence == link->expected);
    const bool is_for_core =
        kind_of(context) == PPI_RDM_FRAME ||
        (kind_of(context) == PPI_RDM_LANDED && context->size == sizeof(uint64_t));
    ppi_list_move(is_for_core ? &rail->arrived : &rail->to_post, &context->node);
    context->source = link->link.source;
    link->expected++;
    if (PPI_UNLIKELY(link->state == PPI_RDM_PROBING)) {
        if (link->sent == 0)
            ppi_rdm_queue_probe(link);
        ppi_rdm_come_up_if_probed(link);
    }
}

static struct ppi_ofi_context *find_next(const struct ppi_rdm_link *link)
{
    PPI_EACH (struct ppi_ofi_context, context, &link->out_of_order)
        if (ppi_rdm_envelope_of(context)->sequence == link->expected)
            return context;
    return NULL;
}

static void take_message(struct ppi_rdm_rail *rail, struct ppi_ofi_context *context, size_t size)
{
    const bool is_whole = size >= sizeof(struct ppi_rdm_envelope) && size <= rail->message_size;
    struct ppi_rdm_link *link = is_whole ? find_link(rail, ppi_rdm_envelope_of(context)) : NULL;
    if (!link || ppi_is_before(ppi_rdm_envelope_of(context)->sequence, link->expected)) {
        ppi_list_move(&rail->to_post, &context->node);
        return;
    }
    context->size = (uint32_t)(size - sizeof(struct ppi_rdm_envelope));
    if (PPI_UNLIKELY(ppi_rdm_envelope_of(context)->sequence != link->expected)) {
        if (ppi_list_is_empty(&link->out_of_order))
            link->quiet_checks = 0;
        ppi_list_move(&link->out_of_order, &context->node);
        ppi_list_add_once(&rail->to_check, &link->check_node);
        return;
    }
    for (; context; context = find_next(link))
        take_in_order(rail, link, context);
}

static bool has_posted(const struct ppi_list *contexts, const void *posted)
{
    PPI_EACH (struct ppi_ofi_context, context, contexts)
        if (posted == &context->posted && context->state == PPI_OFI_POSTED)
            return true;
    return false;
}

/* An error entry may name no context, or after an inject one of the provider's own. Such an error
 * is ignored, and loss_check.c finds the message that was lost. */
static bool is_ours(const struct ppi_rdm_rail *rail, const void *posted)
{
    PPI_EACH_BY (struct ppi_rdm_link, link, &rail->links, rail_node)
        if (has_posted(&link->sends, posted) || has_posted(&link->writes, posted))
            return true;
    return has_posted(&rail->posted, posted);
}

static void take_entry(struct ppi_rdm_rail *rail, void *posted, size_t size, int error)
{
    struct ppi_ofi_context *context = ppi_ofi_context_of(posted);
    if (context->role == PPI_OFI_RECEIVE)
        take_message(rail, context, size);
    else
        ppi_rdm_take_completion(rail, context, error);
}

static PPI_OUT_OF_LINE void take_errors(struct ppi_rdm_rail *rail)
{
    for (struct fi_cq_err_entry entry; ppi_ofi_queue_next_error(&rail->queue, &entry);)
        if (is_ours(rail, entry.op_context))
            take_entry(rail, entry.op_context, 0, entry.err ? abs(entry.err) : FI_EIO);
}

bool ppi_rdm_read_completions(struct ppi_rdm_rail *rail)
{
    rail->was_polled = true;
    if (PPI_UNLIKELY(!rail->domain.endpoint))
        return false;
    const bool has_any = ppi_ofi_queue_fill(&rail->queue);
    for (const struct fi_cq_data_entry *entry; (entry = ppi_ofi_queue_next(&rail->queue));)
        if (entry->op_context)
            take_entry(rail, entry->op_context, entry->len, 0);
    if (PPI_UNLIKELY(rail->queue.has_error))
        take_errors(rail);
    if (PPI_UNLIKELY(!ppi_list_is_empty(&rail->pending)))
        ppi_rdm_send_pending(rail);
    rail->was_active |= has_any;
    return has_any;
}

static struct ppi_event event_of_message(const struct ppi_ofi_context *context)
{
    if (PPI_LIKELY(kind_of(context) == PPI_RDM_FRAME))
        return (struct ppi_event){PPI_EVENT_FRAME, context->size,
                                  .frame = ppi_rdm_envelope_of(context) + 1, context->source};
    struct ppi_event event = {.kind = PPI_EVENT_LANDED, .source = context->source};
    memcpy(&event.tag, ppi_rdm_envelope_of(context) + 1, sizeof event.tag);
    return event;
}

static int poll_queue(struct ppi_rail *base, struct ppi_event *events, int most)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    ppi_rdm_read_completions(rail);
    int count = 0;
    struct ppi_ofi_context *context;
    while (count < most && (context = ppi_list_pop(&rail->finished))) {
        events[count++] =
            (struct ppi_event){context->state == PPI_OFI_FAILED ? PPI_EVENT_FAILED : PPI_EVENT_DONE,
                               .operation = context->operation};
        if (rail->queue.handle)
            ppi_ofi_context_give(&rail->queue, context);
        else
            free(context);
    }
    while (count < most && (context = ppi_list_pop(&rail->arrived))) {
        events[count++] = event_of_message(context);
        ppi_list_append(&rail->delivered, &context->node);
    }
    if (count == 0)
        ppi_rdm_post_receives(rail);
    return count;
}

int ppi_rdm_poll(struct ppi_rail *base, struct ppi_event *events, int most)
{
    return ppi_pacers_poll(&ppi_rdm_rail_of(base)->pacers, poll_queue, base, events, most);
}

/* On some providers a message holds its receive from its first byte on. So there is a receive for
 * each link, in case every sender stalls in mid-message. */
pp_status ppi_rdm_add_receives(struct ppi_rdm_rail *rail, struct ppi_error *error)
{
    const size_t wanted =
        ppi_max(RECEIVES, ppi_min(rail->link_count + 1, rail->offer->rx_attr->size));
    if (rail->receive_count >= wanted)
        return PP_OK;
    const size_t added = ppi_round_up(wanted - rail->receive_count, PPI_RDM_BUFFERS);
    /* The first batch also has buffers for sending, so that a sender always has one to wait for. */
    const size_t count = added + (rail->receive_count == 0 ? PPI_RDM_BUFFERS : 0);
    int result = ppi_ofi_buffers_add(&rail->buffers, count);
    if (result != 0)
        return ppi_ofi_fail_to_register(&rail->domain, count * rail->buffers.size, result, error);
    for (size_t i = 0; i < added; i++, rail->receive_count++)
        if (!ppi_ofi_receive_take(&rail->queue, &rail->to_post, NULL, &rail->buffers))
            return ppi_out_of_memory_with(error, "receives");
    ppi_rdm_post_receives(rail);
    return PP_OK;
}

/* Messages that have arrived are not acknowledged yet, so the peer will retransmit them. */
void ppi_rdm_drop_receives(struct ppi_rdm_rail *rail)
{
    PPI_EACH_BY (struct ppi_rdm_link, link, &rail->links, rail_node)
        ppi_list_splice(&rail->to_post, &link->out_of_order);
    ppi_list_splice(&rail->to_post, &rail->posted);
    ppi_list_splice(&rail->to_post, &rail->arrived);
    PPI_EACH (struct ppi_ofi_context, context, &rail->to_post)
        ppi_ofi_context_give(&rail->queue, context);
    rail->receive_count = 0;
}

void ppi_rdm_post_receives(struct ppi_rdm_rail *rail)
{
    PPI_EACH (struct ppi_ofi_context, context, &rail->to_post) {
        if (ppi_ofi_post_receive(rail->domain.endpoint, context, rail->message_size) != 0)
            return;
        ppi_list_move(&rail->posted, &context->node);
    }
}

void ppi_rdm_release(struct ppi_rail *base)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    ppi_list_splice(&rail->to_post, &rail->delivered);
    ppi_rdm_post_receives(rail);
}
