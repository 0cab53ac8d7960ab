/* Sends, writes and completions on libfabric. */
#include <stdlib.h>

#include "core/error.h"
#include "providers/ofi/ofi.h"

static struct ppi_ofi_context *take_context(struct ppi_ofi_link *link,
                                            struct ppi_operation *operation)
{
    struct ppi_ofi_context *context = ppi_list_pop(&ppi_ofi_rail_of(link->link.rail)->spare);
    if (!context)
        context = malloc(sizeof *context);
    if (!context)
        return NULL;
    *context = (struct ppi_ofi_context){.operation = operation, .link = link};
    ppi_list_append(&link->contexts, &context->node);
    return context;
}

/* What a broken link refuses counts as sent and lost: the core sends it again on the next link. */
static enum ppi_outcome outcome_of(struct ppi_ofi_link *link, ssize_t result,
                                   struct ppi_ofi_context *context)
{
    struct ppi_ofi_rail *rail = ppi_ofi_rail_of(link->link.rail);
    if (PPI_UNLIKELY(result == -FI_EAGAIN)) {
        if (context)
            ppi_list_move(&rail->spare, &context->node);
        rail->had_no_room = true;
        return PPI_NO_ROOM;
    }
    if (PPI_UNLIKELY(result != 0))
        ppi_ofi_break(link, (int)result);
    return context ? PPI_POSTED : PPI_COPIED;
}

enum ppi_outcome ppi_ofi_send(struct ppi_link *base, const void *frame, size_t size,
                              struct ppi_operation *operation)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(base);
    if (size <= base->rail->inject_size)
        return outcome_of(link, fi_inject(link->endpoint, frame, size, 0), NULL);
    struct ppi_ofi_context *context = take_context(link, operation);
    ssize_t result = context ? fi_send(link->endpoint, frame, size, NULL, 0, context) : -FI_EAGAIN;
    return outcome_of(link, result, context);
}

enum ppi_outcome ppi_ofi_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(base);
    if (!operation)
        return outcome_of(link,
                          fi_inject_writedata(link->endpoint, transfer->local, transfer->size,
                                              transfer->tag, 0, transfer->address, transfer->key),
                          NULL);
    struct ppi_ofi_context *context = take_context(link, operation);
    const struct fi_msg_rma message = {
        .msg_iov = &(struct iovec){transfer->local, transfer->size},
        .iov_count = 1,
        .rma_iov = &(struct fi_rma_iov){transfer->address, transfer->size, transfer->key},
        .rma_iov_count = 1,
        .context = context,
        .data = transfer->tag,
    };
    uint64_t flags = FI_COMPLETION | (transfer->tag ? FI_REMOTE_CQ_DATA : FI_DELIVERY_COMPLETE);
    return outcome_of(link, context ? fi_writemsg(link->endpoint, &message, flags) : -FI_EAGAIN,
                      context);
}

enum ppi_outcome ppi_ofi_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(base);
    struct ppi_ofi_context *context = take_context(link, operation);
    ssize_t result = context ? fi_read(link->endpoint, transfer->local, transfer->size, NULL, 0,
                                       transfer->address, transfer->key, context)
                             : -FI_EAGAIN;
    return outcome_of(link, result, context);
}

pp_status ppi_ofi_expose(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                         struct ppi_exposure *exposure)
{
    struct ppi_ofi_rail *rail = ppi_ofi_rail_of(base);
    struct fid_mr *region;
    uint64_t access =
        (rights & PP_READ ? FI_REMOTE_READ : 0) | (rights & PP_WRITE ? FI_REMOTE_WRITE : 0);
    int result = fi_mr_reg(rail->domain, data, size, access, 0, ++rail->last_key, 0, &region, NULL);
    if (result != 0)
        return ppi_fail(PP_ERR_PROVIDER, "cannot register %zu bytes: %s", size,
                        ppi_ofi_error_text(rail, result).text);
    /* No mr_mode was offered, so a remote address is an offset into the region. */
    *exposure = (struct ppi_exposure){0, fi_mr_key(region), region};
    return PP_OK;
}

void ppi_ofi_conceal(struct ppi_rail *rail, struct ppi_exposure *exposure)
{
    (void)rail;
    fi_close(exposure->handle);
}

/* Returns whether there is anything to report. Each read is a system call, so a poll makes one. */
static bool fill(struct ppi_ofi_rail *rail)
{
    if (rail->next_entry < rail->entry_count || rail->has_error)
        return true;
    ssize_t count = fi_cq_read(rail->completions, rail->entries, PPI_OFI_BATCH);
    rail->next_entry = 0;
    rail->entry_count = count > 0 ? (int)count : 0;
    rail->has_error = count == -FI_EAVAIL;
    if (count == -FI_EAGAIN)
        ppi_list_splice(&rail->spare, &rail->retired);
    return rail->entry_count > 0 || rail->has_error;
}

/* Stores an event, unless the operation was reported when its link was closed. */
static int end_operation(struct ppi_ofi_rail *rail, struct ppi_ofi_context *context,
                         enum ppi_event_kind kind, struct ppi_event *event)
{
    if (!context->operation)
        return 0;
    *event = (struct ppi_event){kind, .operation = context->operation};
    context->operation = NULL;
    ppi_list_move(context->link ? &rail->spare : &rail->retired, &context->node);
    return 1;
}

static int take_entry(struct ppi_ofi_rail *rail, const struct fi_cq_data_entry *entry,
                      struct ppi_event *event)
{
    /* First, because a peer's write has no context of ours. */
    if (entry->flags & FI_REMOTE_WRITE) {
        *event = (struct ppi_event){.kind = PPI_EVENT_LANDED, .tag = entry->data};
        return 1;
    }
    struct ppi_ofi_context *context = entry->op_context;
    if (!context->buffer)
        return end_operation(rail, context, PPI_EVENT_DONE, event);
    *event = (struct ppi_event){PPI_EVENT_FRAME, (uint32_t)entry->len, .frame = context->buffer};
    ppi_list_append(&rail->to_post, &context->node);
    return 1;
}

/* Several errors at a time, as a link that breaks fails everything that it had queued. */
static int take_errors(struct ppi_ofi_rail *rail, struct ppi_event *events, int most)
{
    int count = 0;
    while (count < most && rail->has_error) {
        struct fi_cq_err_entry entry = {0};
        rail->has_error = fi_cq_readerr(rail->completions, &entry, 0) > 0;
        struct ppi_ofi_context *context = entry.op_context;
        if (!rail->has_error || !context || (entry.flags & FI_REMOTE_WRITE))
            continue;
        if (context->buffer) {
            ppi_list_append(&rail->to_post, &context->node);
            continue;
        }
        if (context->link)
            ppi_ofi_break(context->link, entry.err);
        count += end_operation(rail, context, PPI_EVENT_FAILED, &events[count]);
    }
    return count;
}

int ppi_ofi_poll(struct ppi_rail *base, struct ppi_event *events, int most)
{
    struct ppi_ofi_rail *rail = ppi_ofi_rail_of(base);
    int count = 0;
    while (PPI_UNLIKELY(!ppi_list_is_empty(&rail->orphaned)) && count < most)
        count +=
            end_operation(rail, ppi_list_first(&rail->orphaned), PPI_EVENT_FAILED, &events[count]);
    fill(rail);
    while (count < most && rail->next_entry < rail->entry_count)
        count += take_entry(rail, &rail->entries[rail->next_entry++], &events[count]);
    if (PPI_UNLIKELY(rail->has_error))
        count += take_errors(rail, &events[count], most - count);
    if (count == 0)
        ppi_ofi_release(base);
    return count;
}

void ppi_ofi_release(struct ppi_rail *base)
{
    struct ppi_ofi_rail *rail = ppi_ofi_rail_of(base);
    PPI_EACH (struct ppi_ofi_context, context, &rail->to_post)
        if (fi_recv(rail->receives, context->buffer, PPI_OFI_RECEIVE_SIZE, NULL, FI_ADDR_UNSPEC,
                    context) == 0)
            ppi_list_remove(&context->node);
}

static bool has_no_events(struct ppi_ofi_rail *rail)
{
    if (rail->wait_set)
        return rail->wait_set->ops->wait(rail->wait_set, 0) == -FI_ETIMEDOUT;
    return fi_trywait(rail->fabric, &(struct fid *){&rail->events->fid}, 1) == 0;
}

bool ppi_ofi_arm(struct ppi_rail *base)
{
    struct ppi_ofi_rail *rail = ppi_ofi_rail_of(base);
    bool had_no_room = rail->had_no_room;
    rail->had_no_room = false;
    if (had_no_room || !ppi_list_is_empty(&rail->broken) || !ppi_list_is_empty(&rail->orphaned))
        return false;
    /* The completions last: they wake nobody, and asking for events may produce some. An event that
     * reading them produces in turn makes the descriptor readable. */
    return has_no_events(rail) && !fill(rail);
}
