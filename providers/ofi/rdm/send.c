/* Posts frames, writes and reads, and tracks them until they complete.
 *
 * A frame is copied in behind its envelope, so one iov and one registration are enough. A write has
 * no CQ data and is not ordered with sends. Its tag follows as a message, once the write is known
 * to be delivered. */
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/common/leaks.h"
#include "providers/ofi/rdm/rdm.h"
#include "system/clock.h"

/* Some providers accept sends to a stalled peer without limit, so each link has its own limit. */
enum { MOST_SENDS = PPI_RDM_BUFFERS };

static struct ppi_rdm_rail *rail_of(const struct ppi_rdm_link *link)
{
    return ppi_rdm_rail_of(link->link.rail);
}

static PPI_OUT_OF_LINE void end_for(struct ppi_rdm_link *link, int error, const char *what)
{
    struct ppi_error reason;
    ppi_ofi_check_with(&reason, &rail_of(link)->domain, error, what);
    /* These errors would recur on a new link. */
    bool is_final = error == -FI_EMSGSIZE || error == -FI_EINVAL || error == -FI_EBADFLAGS ||
                    error == -FI_ENOSYS || error == -FI_EOPNOTSUPP;
    ppi_rdm_end(link, is_final ? PPI_LINK_GONE : PPI_LINK_DOWN, reason.text);
}

/* Appends a context with a buffer to `list`. Returns NULL if memory has run out, in which case the
 * sender waits for a posted buffer to come back. */
static struct ppi_ofi_context *take_context(struct ppi_rdm_link *link, struct ppi_list *list,
                                            struct ppi_operation *operation)
{
    struct ppi_rdm_rail *rail = rail_of(link);
    if (PPI_UNLIKELY(ppi_list_is_empty(&rail->buffers.spare)) &&
        ppi_ofi_buffers_add(&rail->buffers, PPI_RDM_BUFFERS) != 0)
        return NULL;
    struct ppi_ofi_context *context =
        ppi_ofi_context_take(&rail->queue, list, &link->link, operation);
    if (context)
        context->buffer = ppi_ofi_buffer_take(&rail->buffers);
    return context;
}

/* Gives a context back, or queues its operation to be reported. A queued context keeps no buffer,
 * because it may outlive the endpoint. */
static void finish(struct ppi_rdm_rail *rail, struct ppi_ofi_context *context)
{
    if (!context->operation) {
        ppi_ofi_context_give(&rail->queue, context);
        return;
    }
    ppi_ofi_buffer_give(context->buffer);
    context->buffer = NULL;
    ppi_list_move(&rail->finished, &context->node);
}

/* Wakes a peer that sleeps with no wait descriptor: see sleep.c. The pause is measured from before
 * the previous post to after this one, in case this thread was preempted in between. */
static void wake_peer_after_pause(struct ppi_rdm_link *link, uint64_t began)
{
    if (ppi_clock_now() - link->last_post > PPI_RDM_PAUSE)
        ppi_rdm_send_note(link, PPI_RDM_WAKE_UP);
    link->last_post = began;
}

static uint64_t begin_post(const struct ppi_rdm_link *link)
{
    ppi_ofi_pause_leak_check();
    return link->needs_wake_up ? ppi_clock_now() : 0;
}

static bool end_post(struct ppi_rdm_link *link, ssize_t result, uint64_t began, const char *what)
{
    ppi_ofi_resume_leak_check();
    if (PPI_UNLIKELY(result != 0)) {
        if (result != -FI_EAGAIN)
            end_for(link, (int)result, what);
        return false;
    }
    rail_of(link)->was_active = true;
    if (link->needs_wake_up)
        wake_peer_after_pause(link, began);
    return true;
}

/* Posts the context's buffer, which already has `size` bytes behind the envelope. */
static bool post_message(struct ppi_ofi_context *context, enum ppi_rdm_message_kind kind,
                         size_t size)
{
    struct ppi_rdm_link *link = ppi_rdm_link_of(context->link);
    struct ppi_rdm_rail *rail = rail_of(link);
    *ppi_rdm_envelope_of(context) = (struct ppi_rdm_envelope){link->auth.cookie, kind, link->sent};
    const bool is_injected = sizeof(struct ppi_rdm_envelope) + size <= rail->inject_size;
    size += sizeof(struct ppi_rdm_envelope);
    const uint64_t began = begin_post(link);
    ssize_t result =
        is_injected
            ? fi_inject(rail->domain.endpoint, ppi_rdm_envelope_of(context), size, link->address)
            : fi_send(rail->domain.endpoint, ppi_rdm_envelope_of(context), size,
                      context->buffer->descriptor, link->address, &context->posted);
    if (!end_post(link, result, began, "send"))
        return false;
    link->sent++;
    ppi_list_add_once(&rail->to_check, &link->check_node);
    if (is_injected) {
        finish(rail, context);
    } else {
        context->role = PPI_OFI_TRANSMIT;
        context->state = PPI_OFI_POSTED;
        ppi_list_move(&link->sends, &context->node);
        link->send_count++;
        rail->posts_pending++;
    }
    return true;
}

/* A link that has ended also reports no room, until the core has learnt of the end. */
static enum ppi_outcome no_room(const struct ppi_rdm_link *link, struct ppi_ofi_context *unposted)
{
    if (unposted)
        ppi_ofi_context_give(&rail_of(link)->queue, unposted);
    rail_of(link)->had_no_room = true;
    return PPI_NO_ROOM;
}

enum ppi_outcome ppi_rdm_send(struct ppi_link *base, const void *frame, size_t size,
                              struct ppi_operation *operation)
{
    (void)operation;
    struct ppi_rdm_link *link = ppi_rdm_link_of(base);
    struct ppi_ofi_context *context = link->state == PPI_RDM_UP && link->send_count < MOST_SENDS
                                          ? take_context(link, &link->sends, NULL)
                                          : NULL;
    if (PPI_UNLIKELY(!context))
        return no_room(link, context);
    memcpy(ppi_rdm_envelope_of(context) + 1, frame, size);
    if (PPI_UNLIKELY(!post_message(context, PPI_RDM_FRAME, size)))
        return no_room(link, context);
    return PPI_COPIED;
}

/* In libfabric 1.x, ofi_rxm asks the device for write access to all memory that is registered, and
 * so refuses a source in read-only pages. */
static int register_copy(struct ppi_ofi_domain *domain, struct ppi_ofi_context *context,
                         const struct ppi_transfer *transfer)
{
    void *copy = malloc(transfer->size);
    if (!copy)
        return -FI_ENOMEM;
    memcpy(copy, transfer->local, transfer->size);
    const int result =
        ppi_ofi_register(domain, copy, transfer->size, FI_WRITE, &context->registration);
    if (result == 0)
        context->copy = copy;
    else
        free(copy);
    return result;
}

static bool register_source(struct ppi_ofi_context *context, const struct ppi_transfer *transfer)
{
    struct ppi_rdm_link *link = ppi_rdm_link_of(context->link);
    struct ppi_rdm_rail *rail = rail_of(link);
    int result = !transfer->descriptor && ppi_ofi_needs_descriptors(&rail->domain)
                     ? ppi_ofi_register(&rail->domain, transfer->local, transfer->size, FI_WRITE,
                                        &context->registration)
                     : 0;
    if (result == -FI_EFAULT)
        result = register_copy(&rail->domain, context, transfer);
    /* If locked memory is short, the writes in flight will free some. With none in flight, give
     * up. */
    if (result != 0 && rail->posts_pending == 0) {
        struct ppi_error reason;
        ppi_ofi_fail_to_register(&rail->domain, transfer->size, result, &reason);
        ppi_rdm_end(link, PPI_LINK_GONE, reason.text);
    }
    return result == 0;
}

/* A read always has a descriptor, and is tracked as a write with no tag. */
static enum ppi_outcome post_rma(struct ppi_link *base, const struct ppi_transfer *transfer,
                                 struct ppi_operation *operation, uint64_t flags)
{
    struct ppi_rdm_link *link = ppi_rdm_link_of(base);
    struct ppi_rdm_rail *rail = rail_of(link);
    struct ppi_ofi_context *context =
        link->state == PPI_RDM_UP ? take_context(link, &link->writes, operation) : NULL;
    if (!context || !register_source(context, transfer))
        return no_room(link, context);
    void *descriptor =
        context->registration ? fi_mr_desc(context->registration) : transfer->descriptor;
    struct ppi_transfer posted = *transfer;
    if (context->copy)
        posted.local = context->copy;
    const uint64_t began = begin_post(link);
    const ssize_t result =
        ppi_ofi_post_rma(rail->domain.endpoint, link->address, posted, &descriptor, context, flags);
    if (!end_post(link, result, began, flags & FI_READ ? "read" : "write"))
        return no_room(link, context);
    memcpy(ppi_rdm_envelope_of(context) + 1, &transfer->tag, sizeof transfer->tag);
    context->role = PPI_OFI_RDM_WRITE;
    rail->posts_pending++;
    return PPI_POSTED;
}

static enum ppi_outcome post_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                                   struct ppi_operation *operation, bool is_partial)
{
    (void)is_partial;
    return post_rma(base, transfer, operation, FI_DELIVERY_COMPLETE);
}

static enum ppi_outcome post_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                                  struct ppi_operation *operation, bool is_partial)
{
    (void)is_partial;
    return post_rma(base, transfer, operation, FI_READ);
}

enum ppi_outcome ppi_rdm_read(struct ppi_link *base, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation)
{
    static const struct ppi_pacer_kind kind = {post_read, PPI_MIB, ppi_clock_now,
                                               .is_ordered = false};
    return ppi_pacer_submit(&ppi_rdm_link_of(base)->read_pacer, &kind, transfer, operation);
}

enum ppi_outcome ppi_rdm_write(struct ppi_link *base, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation)
{
    static const struct ppi_pacer_kind kind = {post_write, PPI_MIB, ppi_clock_now,
                                               .is_ordered = false};
    return ppi_pacer_submit(&ppi_rdm_link_of(base)->pacer, &kind, transfer, operation);
}

static void mark_pending(struct ppi_rdm_link *link)
{
    if (link->state < PPI_RDM_ENDING)
        ppi_list_add_once(&rail_of(link)->pending, &link->pending_node);
}

void ppi_rdm_queue_probe(struct ppi_rdm_link *link)
{
    link->must_send_probe = true;
    mark_pending(link);
}

static bool send_pending_of(struct ppi_rdm_link *link)
{
    PPI_EACH (struct ppi_ofi_context, context, &link->landed)
        if (!post_message(context, PPI_RDM_LANDED, sizeof(uint64_t)))
            return false;
    if (!link->must_send_probe)
        return true;
    struct ppi_ofi_context *context = take_context(link, &link->sends, NULL);
    link->must_send_probe = !context || !post_message(context, PPI_RDM_PROBE, 0);
    if (link->must_send_probe)
        no_room(link, context);
    ppi_rdm_come_up_if_probed(link);
    return !link->must_send_probe;
}

void ppi_rdm_send_pending(struct ppi_rdm_rail *rail)
{
    PPI_EACH_BY (struct ppi_rdm_link, link, &rail->pending, pending_node)
        if (send_pending_of(link))
            ppi_list_remove(&link->pending_node);
}

/* Only the last slice of a write has a tag to send. */
static void end_write(struct ppi_rdm_link *link, struct ppi_ofi_context *context)
{
    uint64_t tag;
    memcpy(&tag, ppi_rdm_envelope_of(context) + 1, sizeof tag);
    if (tag == 0) {
        finish(rail_of(link), context);
        return;
    }
    ppi_list_move(&link->landed, &context->node);
    mark_pending(link);
}

void ppi_rdm_take_completion(struct ppi_rdm_rail *rail, struct ppi_ofi_context *context, int error)
{
    struct ppi_rdm_link *link = ppi_rdm_link_of(context->link);
    const bool is_write = context->role == PPI_OFI_RDM_WRITE;
    assert(context->state == PPI_OFI_POSTED && rail->posts_pending > 0);
    context->state = error == 0 ? PPI_OFI_COMPLETED : PPI_OFI_FAILED;
    rail->posts_pending--;
    ppi_ofi_context_deregister(context);
    if (error != 0)
        end_for(link, error, is_write ? "complete a transfer" : "complete a send");
    /* A failed write is reported only when the link closes, because an earlier report would make
     * the core close the link sooner. */
    if (is_write && error == 0)
        end_write(link, context);
    /* Sends are finished in order, so that a reported send implies that all earlier ones
     * completed. */
    PPI_EACH (struct ppi_ofi_context, first, &link->sends) {
        if (first->state == PPI_OFI_POSTED)
            break;
        link->send_count--;
        finish(rail, first);
    }
}

void ppi_rdm_fail_posts(struct ppi_rdm_link *link)
{
    ppi_list_splice(&link->sends, &link->writes);
    ppi_list_splice(&link->sends, &link->landed);
    PPI_EACH (struct ppi_ofi_context, context, &link->sends) {
        ppi_ofi_context_deregister(context);
        context->state = PPI_OFI_FAILED;
        finish(rail_of(link), context);
    }
    link->send_count = 0;
}
