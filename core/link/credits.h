/* The receiving end of credit-based flow control. It checks the sequence numbers of a peer's
 * frames, and works out the cumulative acknowledgement and the credit that each frame to that peer
 * carries piggybacked in its header.
 *
 * A credit is a running total: the peer may send frames until their total cost reaches the
 * credit. */
#pragma once

#include "core/state/records/link.h"

/* What a peer may send before it has had a header from this rank. */
enum { PPI_FIRST_CREDIT = 1 };

static inline void ppi_credits_init(struct ppi_credits *credits, int source, uint32_t window)
{
    *credits = (struct ppi_credits){(uint32_t)source, window, .granted = PPI_FIRST_CREDIT};
}

/* ---- Frames from the peer ---- */

/* Whether this is the peer's next frame, and is within the ordinary credit that it was granted. */
static inline bool ppi_credits_expect(const struct ppi_credits *credits, uint32_t sequence)
{
    return sequence == credits->expected && ppi_is_before(credits->received, credits->granted);
}

/* Takes the frame that ppi_credits_expect allowed. The next header acknowledges the frame. */
static inline void ppi_credits_accept(struct ppi_credits *credits)
{
    credits->expected++;
}

enum ppi_admission {
    PPI_ACCEPTED,
    PPI_DUPLICATE, /* A retransmission of a frame that has come already. */
    PPI_VIOLATION, /* The frame skips a sequence number, or was sent without credit. */
};

/* Checks any numbered frame, and accepts it if it is the next one. */
static inline enum ppi_admission ppi_credits_admit(struct ppi_credits *credits, uint32_t sequence,
                                                   bool needs_credit)
{
    if (PPI_UNLIKELY(sequence != credits->expected)) {
        /* Without an acknowledgement, the peer would keep a retransmitted frame for ever. */
        credits->ack_due = true;
        return ppi_is_before(sequence, credits->expected) ? PPI_DUPLICATE : PPI_VIOLATION;
    }
    ppi_credits_accept(credits);
    const uint32_t cost = credits->received + credits->postponed;
    return !needs_credit || PPI_LIKELY(ppi_is_before(cost, credits->granted)) ||
                   (credits->has_opened_bypass && ppi_is_before(cost, credits->bypass.credit))
               ? PPI_ACCEPTED
               : PPI_VIOLATION;
}

/* Whether the next frame to be read has only the bypass's credit. */
static inline bool ppi_credits_next_uses_bypass(const struct ppi_credits *credits)
{
    return !ppi_is_before(credits->received, credits->granted);
}

/* An accepted frame of this cost has been read, so its credits return to the peer. */
static inline void ppi_credits_consume(struct ppi_credits *credits, uint32_t cost)
{
    credits->received += cost;
}

/* Counts accepted frames that are still unread. `change` wraps around for a decrease. */
static inline void ppi_credits_postpone(struct ppi_credits *credits, uint32_t change)
{
    credits->postponed += change;
}

/* Withholds credits for parcels that wait in the inbox. `change` wraps around for a decrease. */
static inline void ppi_credits_hold(struct ppi_credits *credits, uint32_t change)
{
    credits->held += change;
    assert((int32_t)credits->held >= 0);
}

static inline uint32_t ppi_credits_held(const struct ppi_credits *credits)
{
    return credits->held;
}

static inline uint32_t ppi_credits_received(const struct ppi_credits *credits)
{
    return credits->received;
}

/* ---- Headers to the peer ---- */

/* The credit is one window beyond what has been read, less what is withheld. A grant is never taken
 * back. */
static inline uint32_t ppi_credits_to_grant(const struct ppi_credits *credits)
{
    uint32_t credit = credits->received + credits->window - credits->held;
    return ppi_is_before(credit, credits->granted) ? credits->granted : credit;
}

static inline void ppi_credits_request_ack(struct ppi_credits *credits)
{
    credits->ack_due = true;
}

/* Makes an acknowledgement due if any frame is unacknowledged. */
static inline void ppi_credits_ack_all(struct ppi_credits *credits)
{
    credits->ack_due |= credits->expected != credits->acknowledged;
}

/* Whether the peer needs a header now, even if no frame is going there to carry it. */
static inline bool ppi_credits_need_header(const struct ppi_credits *credits)
{
    /* With a threshold of a quarter of the window, a sender never runs out of credit while this
     * rank keeps up, and most frames need no answer. */
    const uint32_t window = credits->window;
    if (credits->ack_due || credits->expected - credits->acknowledged > window / 4)
        return true;
    if (PPI_LIKELY(credits->held == 0))
        return ppi_is_before(credits->granted + window / 4, credits->received + window);
    const uint32_t open = window > credits->held ? window - credits->held : 0;
    return ppi_credits_to_grant(credits) - credits->granted > open / 4;
}

/* A probe or an echo grants no new credit, because nothing would notice its loss. */
static inline struct ppi_header ppi_credits_header(const struct ppi_credits *credits,
                                                   enum ppi_frame_kind kind, uint32_t sequence)
{
    return (struct ppi_header){
        .source_and_kind = credits->source | (uint32_t)kind << PPI_RANK_BITS,
        .sequence = sequence,
        .ack = credits->expected,
        .credit = kind >= PPI_FRAME_PROBE ? credits->granted : ppi_credits_to_grant(credits),
    };
}

static inline void ppi_credits_note_sent(struct ppi_credits *credits,
                                         const struct ppi_header *header)
{
    credits->acknowledged = header->ack;
    credits->granted = header->credit;
    credits->ack_due = false;
}

/* Opens, renews or closes the bypass: see bypass.h. `is_open` says that blocked parcels hold the
 * whole window. Returns whether the peer must be sent `message`. */
static inline bool ppi_credits_update_bypass(struct ppi_credits *credits, bool is_open,
                                             bool is_throttling, struct ppi_control *message)
{
    struct ppi_bypass_state *told = &credits->bypass;
    /* This credit lies beyond any ordinary credit. So a frame arrives that uses the bypass, and
     * that frame's arrival renews the bypass. */
    const uint32_t credit = credits->received + credits->window + 1;
    if (is_open == told->is_open && is_throttling == told->is_throttling &&
        (!is_open || credit - told->credit <= credits->window / 4))
        return false;
    *told = (struct ppi_bypass_state){is_open ? credit : told->credit, is_open, is_throttling};
    credits->has_opened_bypass |= is_open;
    *message = (struct ppi_control){.kind = PPI_CONTROL_BYPASS,
                                    .credit = told->credit,
                                    .is_open = is_open,
                                    .is_throttling = is_throttling};
    return true;
}
