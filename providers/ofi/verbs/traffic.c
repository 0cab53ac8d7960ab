/* Posts sends, writes and reads.
 *
 * A frame is copied: inline into the work request if it fits, or else into a staging buffer. A
 * transfer that is staged or large is posted in pieces. A queue pair completes its work in order
 * and fails everything after a failure, so the last piece's completion stands for all the
 * pieces. */
#include "providers/ofi/verbs/verbs.h"
#include "system/clock.h"

/* Completions are the only sign that a congested link is alive, so no piece may take long. */
#define LARGEST_PIECE PPI_MIB

static struct ppi_verbs_rail *rail_of(const struct ppi_verbs_link *link)
{
    return ppi_verbs_rail_of(link->ofi.link.rail);
}

static enum ppi_outcome no_room(const struct ppi_verbs_link *link)
{
    if (rail_of(link)->room == PPI_VERBS_NO_SENDER_WAITS)
        rail_of(link)->room = PPI_VERBS_SENDER_WAITS;
    return PPI_NO_ROOM;
}

/* The context takes over `buffer`, which may be NULL. Running out of memory breaks the link,
 * because no event would tell the core when to try again. */
static struct ppi_ofi_context *take_context(struct ppi_verbs_link *link,
                                            struct ppi_operation *operation,
                                            struct ppi_ofi_buffer *buffer)
{
    struct ppi_ofi_context *context =
        ppi_ofi_context_take(&link->queue->queue, &link->ofi.contexts, &link->ofi.link, operation);
    if (PPI_LIKELY(context)) {
        context->buffer = buffer;
        return context;
    }
    if (buffer)
        ppi_ofi_buffer_give(buffer);
    ppi_ofi_break(&link->ofi, FI_ENOMEM);
    return NULL;
}

/* We count the send queue's room ourselves, so even -FI_EAGAIN means that the link is broken. The
 * refused operation counts as sent and lost, and its context ends when the link is closed. */
static void note_post(struct ppi_verbs_link *link, ssize_t result)
{
    assert(link->posted < PPI_VERBS_MOST_POSTED);
    link->posted++;
    if (PPI_UNLIKELY(result != 0))
        ppi_ofi_break(&link->ofi, (int)result);
}

/* Reserves everything that one more work request needs, or nothing. */
static bool reserve(struct ppi_verbs_link *link, bool needs_credit, bool needs_buffer,
                    struct ppi_ofi_buffer **buffer)
{
    *buffer = NULL;
    if (link->posted == PPI_VERBS_MOST_POSTED || ppi_is_listed(&link->ofi.broken_node) ||
        (needs_buffer && !(*buffer = ppi_verbs_take_staging(rail_of(link)))))
        return false;
    if (!needs_credit || ppi_verbs_take_credit(link))
        return true;
    if (*buffer)
        ppi_ofi_buffer_give(*buffer);
    return false;
}

static void post_send(struct ppi_verbs_link *link, const void *bytes, size_t size,
                      struct ppi_ofi_buffer *buffer)
{
    struct ppi_ofi_context *context = take_context(link, NULL, buffer);
    if (PPI_UNLIKELY(!context))
        return;
    const struct fi_msg message = {
        .msg_iov =
            &(struct iovec){buffer ? memcpy(buffer->bytes, bytes, size) : (void *)bytes, size},
        .desc = buffer ? &buffer->descriptor : NULL,
        .iov_count = 1,
        .context = &context->posted,
        .data = ppi_verbs_make_credit_update(link),
    };
    uint64_t flags = FI_COMPLETION | FI_REMOTE_CQ_DATA | (buffer ? 0 : FI_INJECT);
    note_post(link, fi_sendmsg(link->ofi.endpoint, &message, flags));
}

enum ppi_outcome ppi_verbs_send(struct ppi_link *base, const void *frame, size_t size,
                                struct ppi_operation *operation)
{
    (void)operation;
    struct ppi_verbs_link *link = ppi_verbs_link_of(base);
    struct ppi_ofi_buffer *buffer;
    if (PPI_UNLIKELY(link->transfer.last ||
                     !reserve(link, true, size > base->rail->inject_size, &buffer)))
        return no_room(link);
    post_send(link, frame, size, buffer);
    return PPI_COPIED;
}

/* With no descriptor and no staging buffer, the bytes go inline in the work request. */
static void post_piece(struct ppi_verbs_link *link, struct ppi_ofi_context *context, size_t size)
{
    struct ppi_verbs_transfer *transfer = &link->transfer;
    struct ppi_transfer *left = &transfer->left;
    struct ppi_ofi_buffer *buffer = context->buffer;
    if (buffer && transfer->is_read)
        context->copy_to = (struct iovec){left->local, size};
    else if (buffer)
        memcpy(buffer->bytes, left->local, size);

    void *descriptor = buffer ? buffer->descriptor : transfer->descriptor;
    const struct ppi_transfer piece = {buffer ? buffer->bytes : left->local, size, left->address,
                                       left->key, .tag = left->tag};
    const bool has_tag = left->tag && size == left->size;
    const uint64_t flags = (transfer->is_read ? FI_READ
                            : has_tag         ? FI_REMOTE_CQ_DATA
                                              : 0) |
                           (descriptor ? 0 : FI_INJECT);
    note_post(link, ppi_ofi_post_rma(link->ofi.endpoint, 0, piece, descriptor ? &descriptor : NULL,
                                     context, flags));
}

static bool post_next_piece(struct ppi_verbs_link *link)
{
    const struct ppi_ofi_rail *rail = &rail_of(link)->ofi;
    struct ppi_verbs_transfer *transfer = &link->transfer;
    struct ppi_transfer *left = &transfer->left;
    const size_t most = ppi_min(rail->domain.info->ep_attr->max_msg_size, LARGEST_PIECE);
    size_t size = ppi_min(left->size, transfer->descriptor ? most : PPI_VERBS_BUFFER);
    bool is_last = size == left->size;
    bool is_staged = !transfer->descriptor && (transfer->is_read || size > rail->rail.inject_size);
    struct ppi_ofi_buffer *buffer;
    if (!reserve(link, is_last && left->tag && !transfer->is_read, is_staged, &buffer))
        return false;
    struct ppi_ofi_context *context = is_last ? transfer->last : take_context(link, NULL, buffer);
    if (!context)
        return false;
    context->buffer = buffer;
    post_piece(link, context, size);
    if (is_last)
        transfer->last = NULL;
    else
        ppi_transfer_advance(left, size);
    return true;
}

static bool continue_transfer(struct ppi_verbs_link *link)
{
    while (link->transfer.last && post_next_piece(link))
        continue;
    return !link->transfer.last;
}

static enum ppi_outcome begin_transfer(struct ppi_verbs_link *link,
                                       const struct ppi_transfer *whole,
                                       struct ppi_operation *operation, bool is_read)
{
    struct ppi_verbs_rail *rail = rail_of(link);
    struct ppi_ofi_context *last = link->transfer.last ? NULL : take_context(link, operation, NULL);
    if (!last)
        return no_room(link);
    link->transfer = (struct ppi_verbs_transfer){
        .last = last,
        .left = *whole,
        .descriptor = ppi_verbs_local_descriptor(rail, whole, is_read, &last->registration),
        .is_read = is_read,
    };
    if (continue_transfer(link))
        return operation ? PPI_POSTED : PPI_COPIED;
    if (operation) {
        ppi_list_move(&rail->due, &link->due_node);
        return PPI_POSTED;
    }
    /* An injected write's bytes are not ours to keep. It is a single piece, so none of it was
     * posted. */
    link->transfer.last = NULL;
    ppi_ofi_context_give(&link->queue->queue, last);
    return no_room(link);
}

static enum ppi_outcome post_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                                   struct ppi_operation *operation, bool is_partial)
{
    (void)is_partial;
    return begin_transfer(ppi_verbs_link_of(base), transfer, operation, false);
}

static enum ppi_outcome post_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                                  struct ppi_operation *operation, bool is_partial)
{
    (void)is_partial;
    return begin_transfer(ppi_verbs_link_of(base), transfer, operation, true);
}

/* This is half the window of the other providers, because several links share a wire. */
enum { LEAST_WINDOW = 512 * PPI_KIB };

enum ppi_outcome ppi_verbs_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                                 struct ppi_operation *operation)
{
    static const struct ppi_pacer_kind kind = {post_write, LEAST_WINDOW, ppi_clock_now,
                                               .is_ordered = true};
    return ppi_pacer_submit(&ppi_ofi_link_of(base)->writes, &kind, transfer, operation);
}

enum ppi_outcome ppi_verbs_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                                struct ppi_operation *operation)
{
    static const struct ppi_pacer_kind kind = {post_read, LEAST_WINDOW, ppi_clock_now,
                                               .is_ordered = true};
    return ppi_pacer_submit(&ppi_ofi_link_of(base)->reads, &kind, transfer, operation);
}

bool ppi_verbs_post_pending(struct ppi_verbs_link *link)
{
    if (PPI_UNLIKELY(!link->ofi.endpoint))
        return false;
    /* The credit update goes first, or a long transfer would keep the peer waiting for its
     * credits. */
    if (link->posted < PPI_VERBS_MOST_POSTED && ppi_verbs_take_credit_for_update(link))
        post_send(link, "", 0, NULL);
    return continue_transfer(link);
}
