/* News: what every header tells a peer of its own frames, an acknowledgement and a credit. */
#ifndef PPI_CREDITS_H
#define PPI_CREDITS_H

#include "core/state/peer.h"

/* The window stands open beyond what has come, less what is withheld. It never closes again. */
static inline uint32_t ppi_credit_to_grant(const struct ppi_peer *peer)
{
    const struct ppi_receipt *receipt = &peer->receipt;
    uint32_t credit = receipt->received + receipt->window - receipt->held;
    return ppi_is_before(credit, receipt->granted) ? receipt->granted : credit;
}

/* Whether the peer should be told, even with no frame to carry it. */
static inline bool ppi_news_is_owed(const struct ppi_peer *peer)
{
    const struct ppi_receipt *receipt = &peer->receipt;
    /* A quarter: the sender never runs dry while we keep up, and most frames need no answer. */
    const uint32_t window = receipt->window;
    if (receipt->expected - receipt->acknowledged > window / 4)
        return true;
    if (PPI_LIKELY(receipt->held == 0))
        return ppi_is_before(receipt->granted + window / 4, receipt->received + window);
    const uint32_t open = window > receipt->held ? window - receipt->held : 0;
    return ppi_credit_to_grant(peer) - receipt->granted > open / 4;
}

static inline void ppi_news_fill_header(const struct ppi_peer *peer, struct ppi_header *header,
                                        enum ppi_frame_kind kind, uint32_t sequence)
{
    *header = (struct ppi_header){
        .source_and_kind = peer->receipt.our_rank | (uint32_t)kind << PPI_RANK_BITS,
        .sequence = sequence,
        .ack = peer->receipt.expected,
        .credit = ppi_credit_to_grant(peer),
    };
}

static inline void ppi_news_was_sent(struct ppi_peer *peer, const struct ppi_header *header)
{
    peer->receipt.acknowledged = header->ack;
    peer->receipt.granted = header->credit;
    peer->outbox.ack_due = false;
}

#endif
