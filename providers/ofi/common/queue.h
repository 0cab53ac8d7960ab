/* A completion queue, and the contexts of the operations that complete there. */
#pragma once

#include <rdma/fi_eq.h>
#include <rdma/fi_rma.h>

#include "core/interfaces/provider.h"
#include "providers/ofi/common/buffers.h"

enum { PPI_OFI_BATCH = 32 };

enum ppi_ofi_context_state {
    PPI_OFI_POSTED,
    PPI_OFI_HELD,      /* On tcp: a frame is known to have begun to arrive in this receive. */
    PPI_OFI_COMPLETED, /* On rdm, which keeps a context until the earlier ones have completed. */
    PPI_OFI_FAILED,    /* On rdm, likewise. */
    PPI_OFI_ORPHANED,  /* The endpoint was closed, but the queue may still name the context. */
};

/* Each posted operation has one context. libfabric is given `&context->posted`. */
struct ppi_ofi_context {
    struct ppi_list node; /* On one of the owner's lists while the context is posted. */
    struct fi_context2 posted;
    struct ppi_link *link; /* NULL if there is no link, or once the link is closed. */
    /* NULL if there is no operation, or once the operation was reported. */
    struct ppi_operation *operation;
    /* Only rdm treats a write differently from anything else that is transmitted. */
    enum { PPI_OFI_TRANSMIT, PPI_OFI_RECEIVE, PPI_OFI_RDM_WRITE } role;
    enum ppi_ofi_context_state state;
    /* How many bytes were received, and the `source` of their link. On tcp, `size` is the most that
     * have been received since the buffer's pages were released. */
    uint32_t size, source;
    /* The buffer and the registration may be NULL. Both are released with the context. */
    struct ppi_ofi_buffer *buffer;
    struct fid_mr *registration;
    void *copy; /* What is registered in place of a source that cannot be. It is freed likewise. */
    /* For a read into `buffer`: where to copy the bytes when the read completes. */
    struct iovec copy_to;
};

struct ppi_ofi_queue {
    struct fid_cq *handle;
    /* The completions that were read and are not yet taken. */
    struct fi_cq_data_entry entries[PPI_OFI_BATCH];
    int next_entry, entry_count;
    bool has_error;

    struct ppi_list spare;
    /* The contexts of closed endpoints. An orphaned context has an operation to report. A retired
     * context has none, but a completion may still name it, so it is not reused until the queue was
     * seen empty. */
    struct ppi_list orphaned, retired;
};

/* Returns 0 or libfabric's error. */
int ppi_ofi_queue_open(struct ppi_ofi_queue *queue, const struct ppi_ofi_domain *domain,
                       size_t size, enum fi_wait_obj wait);
/* Closes the queue, and frees the contexts that were given back. Does nothing if the queue is not
 * open. */
void ppi_ofi_queue_close(struct ppi_ofi_queue *queue);

/* Appends a new context to `list`. Returns NULL if memory has run out. */
struct ppi_ofi_context *ppi_ofi_context_take(struct ppi_ofi_queue *queue, struct ppi_list *list,
                                             struct ppi_link *link,
                                             struct ppi_operation *operation);
/* Appends a new receive to `list`, with a spare buffer of `pool`. NULL if memory has run out. */
struct ppi_ofi_context *ppi_ofi_receive_take(struct ppi_ofi_queue *queue, struct ppi_list *list,
                                             struct ppi_link *link, struct ppi_ofi_buffers *pool);
/* Closes the registration that was made for the context's transfer, if there is one. */
void ppi_ofi_context_deregister(struct ppi_ofi_context *context);
/* Gives back a context that has completed or was never posted, and removes it from its list. */
void ppi_ofi_context_give(struct ppi_ofi_queue *queue, struct ppi_ofi_context *context);
/* Gives a context back, and stores an event if it has an operation. Returns how many events it
 * stored. An orphan is reported only once, even if a completion names it later. */
int ppi_ofi_context_end(struct ppi_ofi_queue *queue, struct ppi_ofi_context *context,
                        enum ppi_event_kind kind, struct ppi_event *event);

/* Takes over the contexts of a closed endpoint, for which libfabric promises no completion. */
void ppi_ofi_queue_adopt(struct ppi_ofi_queue *queue, struct ppi_list *contexts);
/* Reports the operations of orphaned contexts as failed. Returns how many events it stored. */
int ppi_ofi_queue_report_orphans(struct ppi_ofi_queue *queue, struct ppi_event *events, int most);

/* Reads a batch of completions, unless some are left from the last batch. Returns whether there is
 * a completion or an error to take. */
bool ppi_ofi_queue_fill(struct ppi_ofi_queue *queue);
/* Takes the next error, once `has_error` is set. Returns false if no error is left. */
bool ppi_ofi_queue_next_error(struct ppi_ofi_queue *queue, struct fi_cq_err_entry *error);

static inline bool ppi_ofi_queue_has_entries(const struct ppi_ofi_queue *queue)
{
    return queue->next_entry < queue->entry_count || queue->has_error;
}

/* Takes the next completion of the batch, or returns NULL. */
static inline const struct fi_cq_data_entry *ppi_ofi_queue_next(struct ppi_ofi_queue *queue)
{
    return queue->next_entry < queue->entry_count ? &queue->entries[queue->next_entry++] : NULL;
}

/* Converts a completion's `op_context`. A remote write has no context, except under
 * FI_RX_CQ_DATA. */
static inline struct ppi_ofi_context *ppi_ofi_context_of(void *posted)
{
    return PPI_OWNER(posted, struct ppi_ofi_context, posted);
}

/* Posts the first `size` bytes of a receive's buffer, and returns libfabric's result. */
static inline int ppi_ofi_post_receive(struct fid_ep *endpoint, struct ppi_ofi_context *receive,
                                       size_t size)
{
    assert(receive->role == PPI_OFI_RECEIVE && size <= receive->buffer->pool->size);
    return (int)fi_recv(endpoint, receive->buffer->bytes, size, receive->buffer->descriptor,
                        FI_ADDR_UNSPEC, &receive->posted);
}

/* Posts a read if `flags` has FI_READ, or else a write, and returns libfabric's result. The
 * transfer's tag is the CQ data, which travels only if `flags` has FI_REMOTE_CQ_DATA. */
static inline ssize_t ppi_ofi_post_rma(struct fid_ep *endpoint, fi_addr_t peer,
                                       struct ppi_transfer transfer, void **descriptor,
                                       struct ppi_ofi_context *context, uint64_t flags)
{
    const struct fi_msg_rma message = {
        .msg_iov = &(struct iovec){transfer.local, transfer.size},
        .desc = descriptor,
        .iov_count = 1,
        .addr = peer,
        .rma_iov = &(struct fi_rma_iov){transfer.address, transfer.size, transfer.key},
        .rma_iov_count = 1,
        .context = &context->posted,
        .data = transfer.tag,
    };
    return flags & FI_READ ? fi_readmsg(endpoint, &message, FI_COMPLETION | (flags & ~FI_READ))
                           : fi_writemsg(endpoint, &message, FI_COMPLETION | flags);
}
