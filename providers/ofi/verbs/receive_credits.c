/* Credit-based flow control for a link's receives. Running out of receives would stall the queue
 * pair with RNR retries, or break it.
 *
 * The core's credits are not enough, because control frames, acknowledgements and RMA writes with
 * CQ data use a receive too. So each of them spends a receive credit, which stands for one receive
 * that the peer has posted. Credits return piggybacked in the CQ data of the peer's sends, or in an
 * empty send. The last credit is reserved for such an empty send, so the two ends cannot deadlock.
 *
 * A link starts with few receives, because most links carry only the RMA stripes of large
 * transfers. It gets more with its first frame, and doubles them whenever its peer has had to
 * wait. */
#include "providers/ofi/verbs/verbs.h"

/* A credit update holds the number of credits that it returns, and this flag. */
#define WANTS_MORE (UINT32_C(1) << 31)

/* With this many receives, a burst of frames need not wait for a peer that is busy. */
enum { RECEIVES_FOR_FRAMES = 32 };

static int post(struct ppi_verbs_link *link, struct fid_ep *endpoint,
                struct ppi_ofi_context *receive)
{
    const int result = ppi_ofi_post_receive(endpoint, receive, PPI_VERBS_BUFFER);
    link->credits_to_return += result == 0;
    return result;
}

/* Makes sure that the pool has `count` spare buffers. */
static int make_buffers(struct ppi_ofi_buffers *pool, unsigned count)
{
    for (void *spare = ppi_list_first(&pool->spare); spare && count > 0; count--)
        spare = ppi_list_after(&pool->spare, spare);
    return count > 0 ? ppi_ofi_buffers_add(pool, count) : 0;
}

static int add_receives(struct ppi_verbs_link *link, struct fid_ep *endpoint, unsigned count)
{
    struct ppi_ofi_buffers *pool = &ppi_verbs_rail_of(link->ofi.link.rail)->receive_buffers;
    int result = make_buffers(pool, count);
    for (unsigned i = 0; i < count && result == 0; i++) {
        struct ppi_ofi_context *receive =
            ppi_ofi_receive_take(&link->queue->queue, &link->ofi.contexts, &link->ofi.link, pool);
        if (!receive)
            return -FI_ENOMEM;
        result = post(link, endpoint, receive);
        link->receives += result == 0;
    }
    return result;
}

/* Each end posts these receives before it connects, so their credits need not be sent. */
int ppi_verbs_post_first_receives(struct ppi_verbs_link *link, struct fid_ep *endpoint)
{
    int result = add_receives(link, endpoint, PPI_VERBS_FIRST_RECEIVES);
    link->credits = PPI_VERBS_FIRST_RECEIVES;
    link->credits_to_return = 0;
    return result;
}

void ppi_verbs_repost_receive(struct ppi_verbs_link *link, struct ppi_ofi_context *receive)
{
    ppi_list_move(&link->ofi.contexts, &receive->node);
    /* A frame can arrive before the event that says whether its link came up. */
    struct fid_ep *endpoint = link->ofi.attempts[0].endpoint;
    int result = endpoint ? post(link, endpoint, receive) : 0;
    if (result != 0)
        ppi_ofi_break(&link->ofi, result);
}

/* If memory for more receives is lacking, the link goes on with those that it has. */
static void grow(struct ppi_verbs_link *link)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(link->ofi.link.rail);
    assert(link->receives <= PPI_VERBS_DEPTH);
    unsigned before = link->receives;
    uint64_t wanted = ppi_min(ppi_max(2 * (uint64_t)before, RECEIVES_FOR_FRAMES), PPI_VERBS_DEPTH);
    size_t count = ppi_min(wanted - before, rail->extra_receives);
    add_receives(link, link->ofi.endpoint, (unsigned)count);
    rail->extra_receives -= link->receives - before;
    link->peer_wants_more = false;
}

bool ppi_verbs_take_credit(struct ppi_verbs_link *link)
{
    if (PPI_UNLIKELY(link->credits <= 1)) {
        link->wants_more = true;
        return false;
    }
    link->credits--;
    return true;
}

bool ppi_verbs_take_credit_for_update(struct ppi_verbs_link *link)
{
    if (PPI_UNLIKELY(link->peer_wants_more))
        grow(link);
    /* The CQ data of an RMA write has no room for a credit update, so a request for more receives
     * may need its own send. */
    bool is_due = (link->credits_to_return >= link->receives / 2 && link->credits > 0) ||
                  (link->wants_more && link->credits > 1);
    link->credits -= is_due;
    return is_due;
}

uint32_t ppi_verbs_make_credit_update(struct ppi_verbs_link *link)
{
    uint32_t update = link->credits_to_return | (link->wants_more ? WANTS_MORE : 0);
    link->credits_to_return = 0;
    link->wants_more = false;
    return update;
}

void ppi_verbs_apply_credit_update(struct ppi_verbs_link *link, uint32_t update, bool with_frame)
{
    uint32_t returned = update & ~WANTS_MORE;
    link->peer_wants_more |= (update & WANTS_MORE) || (with_frame && !link->has_had_frame);
    link->has_had_frame |= with_frame;
    if (PPI_UNLIKELY(returned > PPI_VERBS_DEPTH - link->credits))
        ppi_ofi_break(&link->ofi, EPROTO);
    else
        link->credits += returned;
}
