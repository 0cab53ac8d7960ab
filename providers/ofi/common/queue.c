/* Reads completions in batches, and makes sure that each operation is reported exactly once. */
#include "providers/ofi/common/queue.h"

#include <stdlib.h>

#include "providers/common/descriptor.h"
#include "providers/ofi/common/leaks.h"

int ppi_ofi_queue_open(struct ppi_ofi_queue *queue, const struct ppi_ofi_domain *domain,
                       size_t size, enum fi_wait_obj wait)
{
    *queue = (struct ppi_ofi_queue){0};
    PPI_INIT_LISTS(&queue->spare, &queue->orphaned, &queue->retired);
    struct fi_cq_attr attributes = {.size = size, .format = FI_CQ_FORMAT_DATA, .wait_obj = wait};
    const int result = fi_cq_open(domain->handle, &attributes, &queue->handle, NULL);
    if (result != 0)
        queue->handle = NULL;
    return result;
}

static void reuse_retired(struct ppi_ofi_queue *queue)
{
    PPI_EACH (struct ppi_ofi_context, context, &queue->retired)
        ppi_ofi_context_give(queue, context);
}

void ppi_ofi_queue_close(struct ppi_ofi_queue *queue)
{
    if (!queue->handle)
        return;
    fi_close(&queue->handle->fid);
    queue->handle = NULL;
    ppi_list_splice(&queue->retired, &queue->orphaned);
    reuse_retired(queue);
    for (void *context; (context = ppi_list_pop(&queue->spare));)
        free(context);
}

struct ppi_ofi_context *ppi_ofi_context_take(struct ppi_ofi_queue *queue, struct ppi_list *list,
                                             struct ppi_link *link, struct ppi_operation *operation)
{
    struct ppi_ofi_context *context = ppi_list_pop(&queue->spare);
    if (!context)
        context = ppi_alloc_aligned(sizeof *context);
    if (!context)
        return NULL;
    context->link = link;
    context->operation = operation;
    assert(!context->buffer && !context->registration);
    context->role = PPI_OFI_TRANSMIT;
    context->state = PPI_OFI_POSTED;
    context->copy_to.iov_len = 0;
    ppi_list_append(list, &context->node);
    return context;
}

struct ppi_ofi_context *ppi_ofi_receive_take(struct ppi_ofi_queue *queue, struct ppi_list *list,
                                             struct ppi_link *link, struct ppi_ofi_buffers *pool)
{
    assert(!ppi_list_is_empty(&pool->spare));
    struct ppi_ofi_context *receive = ppi_ofi_context_take(queue, list, link, NULL);
    if (receive) {
        receive->role = PPI_OFI_RECEIVE;
        receive->buffer = ppi_ofi_buffer_take(pool);
    }
    return receive;
}

void ppi_ofi_context_deregister(struct ppi_ofi_context *context)
{
    ppi_ofi_close_object(context->registration);
    context->registration = NULL;
    free(context->copy);
    context->copy = NULL;
}

void ppi_ofi_context_give(struct ppi_ofi_queue *queue, struct ppi_ofi_context *context)
{
    if (context->registration)
        ppi_ofi_context_deregister(context);
    if (context->buffer)
        ppi_ofi_buffer_give(context->buffer);
    context->buffer = NULL;
    ppi_list_remove(&context->node);
    ppi_list_prepend(&queue->spare, &context->node);
}

int ppi_ofi_context_end(struct ppi_ofi_queue *queue, struct ppi_ofi_context *context,
                        enum ppi_event_kind kind, struct ppi_event *event)
{
    struct ppi_operation *operation = context->operation;
    if (operation)
        *event = (struct ppi_event){kind, .operation = operation};
    context->operation = NULL;
    if (context->state == PPI_OFI_ORPHANED)
        ppi_list_move(&queue->retired, &context->node);
    else
        ppi_ofi_context_give(queue, context);
    return operation != NULL;
}

void ppi_ofi_queue_adopt(struct ppi_ofi_queue *queue, struct ppi_list *contexts)
{
    PPI_EACH (struct ppi_ofi_context, context, contexts) {
        context->link = NULL;
        context->state = PPI_OFI_ORPHANED;
        ppi_ofi_context_deregister(context);
        ppi_list_move(context->operation ? &queue->orphaned : &queue->retired, &context->node);
    }
}

int ppi_ofi_queue_report_orphans(struct ppi_ofi_queue *queue, struct ppi_event *events, int most)
{
    int count = 0;
    while (count < most && !ppi_list_is_empty(&queue->orphaned))
        count += ppi_ofi_context_end(queue, ppi_list_first(&queue->orphaned), PPI_EVENT_FAILED,
                                     &events[count]);
    return count;
}

/* The queue is read only once, because on tcp each read is a system call. */
bool ppi_ofi_queue_fill(struct ppi_ofi_queue *queue)
{
    if (ppi_ofi_queue_has_entries(queue))
        return true;
    ppi_ofi_pause_leak_check();
    ssize_t count = fi_cq_read(queue->handle, queue->entries, PPI_OFI_BATCH);
    ppi_ofi_resume_leak_check();
    queue->next_entry = 0;
    queue->entry_count = count > 0 ? (int)count : 0;
    queue->has_error = count == -FI_EAVAIL;
    if (count == -FI_EAGAIN)
        reuse_retired(queue);
    return ppi_ofi_queue_has_entries(queue);
}

bool ppi_ofi_queue_next_error(struct ppi_ofi_queue *queue, struct fi_cq_err_entry *error)
{
    *error = (struct fi_cq_err_entry){0};
    queue->has_error = queue->has_error && fi_cq_readerr(queue->handle, error, 0) > 0;
    return queue->has_error;
}
