/* Keeps a link's receives from running dry, which would stall the queue pair or break it.
 *
 * The core's credits are not enough: control frames, acknowledgements and tagged writes use a
 * receive too. So each of these spends a ticket, which stands for one receive that is posted.
 * Tickets come back in the CQ data of the peer's sends, or of an empty one. The last ticket is kept
 * for such a send, so two ends can never both wait for the other's.
 *
 * A link starts with few receives, since most carry only stripes. It gets more with its first
 * frame, and doubles them when its peer has had to wait. */
#include "providers/ofi/verbs/verbs.h"

/* The word holds the tickets that it returns, and this. */
#define WANTS_MORE (UINT32_C(1) << 31)

/* With these, a burst of frames need not wait for a peer that is busy. */
enum { RECEIVES_FOR_FRAMES = 32 };

static int post(struct ppi_verbs_link *link, struct fid_ep *endpoint,
                struct ppi_ofi_context *receive)
{
    const int result = ppi_ofi_post_receive(endpoint, receive, PPI_VERBS_BUFFER);
    link->credits_to_return += result == 0;
    return result;
}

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

/* Each end posts these before the link is made, so their tickets need not travel. */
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
    /* A frame can arrive before the news that its link is up, or that it never will be. */
    struct fid_ep *endpoint = link->ofi.attempts[0].endpoint;
    int result = endpoint ? post(link, endpoint, receive) : 0;
    if (result != 0)
        ppi_ofi_break(&link->ofi, result);
}

/* Without the memory for them, the link works on with the receives that it has. */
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
    /* A tagged write has no room for the word, so the wish for more may need a send of its own. */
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
