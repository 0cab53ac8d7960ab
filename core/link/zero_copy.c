/* Opens loans, and closes them with a copy or without. */
#include "core/link/zero_copy.h"

#include "base/long_copy.h"

bool ppi_loan_open(struct ppi_frame *frame, const uint8_t *bytes, size_t size,
                   struct ppi_completion *completion)
{
    struct ppi_peer *peer = frame->peer;
    if (!completion || !peer->routes[0].rail->ops->post_parts)
        return false;
    struct ppi_loan *loan = ppi_pool_take(&peer->lane->pool, sizeof *loan);
    if (!loan)
        return false;
    *loan = (struct ppi_loan){.frame = frame, completion, bytes, size};
    ppi_list_append(&peer->outbox.loans, &loan->node);
    completion->holders++;
    frame->loan = loan;
    frame->size += (uint32_t)size;
    /* In case it cannot leave. */
    ppi_peer_attend_outbox(peer);
    return true;
}

void ppi_loan_close(struct ppi_loan *loan)
{
    loan->frame->loan = NULL;
    ppi_list_remove(&loan->node);
    ppi_completion_queue(loan->completion, PP_OK);
    ppi_pool_give(&loan->frame->peer->lane->pool, loan, sizeof *loan);
}

void ppi_loans_tend(struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_loan, loan, &peer->outbox.loans) {
        struct ppi_frame *frame = loan->frame;
        if (frame->is_posted)
            continue;
        ppi_copy_long(frame->bytes + frame->size - loan->size, loan->bytes, loan->size);
        ppi_loan_close(loan);
    }
}
