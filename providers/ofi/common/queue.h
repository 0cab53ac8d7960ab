/* A completion queue, and the contexts of what is posted to it. */
#ifndef PPI_OFI_QUEUE_H
#define PPI_OFI_QUEUE_H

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

/* One for everything that is posted. libfabric is given `&context->posted`. */
struct ppi_ofi_context {
    struct ppi_list node; /* On a list of its owner's while it is posted. */
    struct fi_context2 posted;
    struct ppi_link *link;           /* NULL if it has none, or once that is closed. */
    struct ppi_operation *operation; /* NULL if it has none, or once that was reported. */
    /* Only rdm treats a write differently from anything else that is transmitted. */
    enum { PPI_OFI_TRANSMIT, PPI_OFI_RECEIVE, PPI_OFI_RDM_WRITE } role;
    enum ppi_ofi_context_state state;
    uint32_t size; /* Of what was received. */
    /* Either may be NULL. They are let go with the context. */
    struct ppi_ofi_buffer *buffer;
    struct fid_mr *registration;
    struct iovec copy_to; /* Where the bytes belong, of a read into `buffer`. */
};

struct ppi_ofi_queue {
    struct fid_cq *handle;
    /* Read, and not yet taken. */
    struct fi_cq_data_entry entries[PPI_OFI_BATCH];
    int next_entry, entry_count;
    bool has_error;

    struct ppi_list spare;
    /* Of closed endpoints. The first have an operation to report. The second have none, but the
     * queue may still name them, so they are not reused until it was seen empty. */
    struct ppi_list orphaned, retired;
};

/* Returns libfabric's error. */
int ppi_ofi_queue_open(struct ppi_ofi_queue *queue, const struct ppi_ofi_domain *domain,
                       size_t size, enum fi_wait_obj wait);
/* Frees the contexts that it has been given back. Harmless for a queue that is not open. */
void ppi_ofi_queue_close(struct ppi_ofi_queue *queue);

/* Appends a new one to `list`. NULL if memory has run out. */
struct ppi_ofi_context *ppi_ofi_context_take(struct ppi_ofi_queue *queue, struct ppi_list *list,
                                             struct ppi_link *link,
                                             struct ppi_operation *operation);
/* Appends a new receive to `list`, with a spare buffer of `pool`. NULL if memory has run out. */
struct ppi_ofi_context *ppi_ofi_receive_take(struct ppi_ofi_queue *queue, struct ppi_list *list,
                                             struct ppi_link *link, struct ppi_ofi_buffers *pool);
/* Closes the registration that was made for the context's transfer, if there is one. */
void ppi_ofi_context_deregister(struct ppi_ofi_context *context);
/* For one that has completed, or was never posted. It leaves its list. */
void ppi_ofi_context_give(struct ppi_ofi_queue *queue, struct ppi_ofi_context *context);
/* Gives it back, and stores an event if it has an operation. Returns how many it stored. An orphan
 * that the queue names is reported at most once. */
int ppi_ofi_context_end(struct ppi_ofi_queue *queue, struct ppi_ofi_context *context,
                        enum ppi_event_kind kind, struct ppi_event *event);

/* Takes over the contexts of an endpoint that was closed: libfabric promises them no completion. */
void ppi_ofi_queue_adopt(struct ppi_ofi_queue *queue, struct ppi_list *contexts);
/* Reports such operations as failed. Returns how many events it stored. */
int ppi_ofi_queue_report_orphans(struct ppi_ofi_queue *queue, struct ppi_event *events, int most);

/* Reads the queue once, unless entries are left from before. Returns whether there are any. */
bool ppi_ofi_queue_fill(struct ppi_ofi_queue *queue);
/* Takes the next error, once `has_error` is set. False if there is none left. */
bool ppi_ofi_queue_next_error(struct ppi_ofi_queue *queue, struct fi_cq_err_entry *error);

static inline bool ppi_ofi_queue_has_entries(const struct ppi_ofi_queue *queue)
{
    return queue->next_entry < queue->entry_count || queue->has_error;
}

/* NULL if all that were read have been taken. */
static inline const struct fi_cq_data_entry *ppi_ofi_queue_next(struct ppi_ofi_queue *queue)
{
    return queue->next_entry < queue->entry_count ? &queue->entries[queue->next_entry++] : NULL;
}

/* From the `op_context` of an entry. A peer's write has none, unless under FI_RX_CQ_DATA. */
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

#endif
