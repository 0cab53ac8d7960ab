/* Sends letters as ordinary parcels, and holds those that come before they are asked for. */
#include "core/collectives/message.h"

#include "base/error.h"
#include "core/collectives/abort_notice.h"
#include "core/collectives/failure.h"
#include "core/engine/flush.h"
#include "core/engine/pending.h"
#include "core/link/outbox.h"
#include "core/parcels/inbox/inbox.h"
#include "core/parcels/submit.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"
#include "core/state/trace/trace.h"

/* ---- Sending ---- */

struct ppi_mailing ppi_mail_begin(pp_port *lane, const char *caller)
{
    lane->mailbox.caller = caller;
    ppi_flush_bursts(lane);
    return (struct ppi_mailing){lane, {.tag = lane->mailbox.next_tag++}};
}

static void on_done(pp_port *lane, pp_status status, void *peer)
{
    struct ppi_mailbox *mailbox = &lane->mailbox;
    ppi_lock(lane);
    mailbox->under_way--;
    if (status != PP_OK && !mailbox->refuser) {
        mailbox->refuser = peer;
        mailbox->refusal = status;
    }
    ppi_unlock(lane);
}

static pp_status submit(struct ppi_peer *peer, const void *body, size_t size, pp_chunk segment)
{
    const struct ppi_outgoing letter = {
        .action = PPI_MAIL,
        .number = PPI_MAIL,
        .body = body,
        .body_size = size,
        .chunks = &segment,
        .chunk_count = segment.size > 0,
        .payload_size = size + segment.size,
    };
    pp_status status;
    if (letter.chunk_count == 0 && size <= PPI_MAX_SMALL) {
        const uint64_t began = peer->lane->trace ? ppi_now(peer->lane) : 0;
        status = ppi_submit_small(peer, PPI_MAIL, PPI_MAIL, body, size);
        if (began && status == PP_OK)
            ppi_trace_sent(peer, &letter, false, began);
    } else {
        status = ppi_submit(peer, &letter, (pp_done){on_done, peer});
        peer->lane->mailbox.under_way += status == PP_OK;
    }
    if (status == PP_OK) {
        ppi_count(peer->lane, PPI_LETTERS_SENT, 1);
        ppi_count(peer->lane, PPI_LETTER_BYTES, letter.payload_size - sizeof(struct ppi_envelope));
    }
    return status;
}

pp_status ppi_mail_post(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                        const void *data, size_t size)
{
    const size_t body_size = sizeof *envelope + size;
    uint8_t *body = ppi_pool_take(&peer->lane->pool, body_size);
    if (!body)
        return ppi_out_of_memory("a collective's data");
    memcpy(body, envelope, sizeof *envelope);
    ppi_copy(body + sizeof *envelope, data, size);
    pp_status status = submit(peer, body, body_size, (pp_chunk){0});
    ppi_pool_give(&peer->lane->pool, body, body_size);
    ppi_flush_begin(peer);
    return status;
}

pp_status ppi_mail_post_segment(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                                pp_chunk segment)
{
    return submit(peer, envelope, sizeof *envelope, segment);
}

struct exchange {
    const struct ppi_mailing *mailing;
    struct ppi_peer *peer;
    struct ppi_letter *letter;
};

static bool is_sent(const struct ppi_peer *peer)
{
    return peer->lane->mailbox.under_way == 0 && ppi_outbox_is_drained(peer);
}

static bool is_sent_or_off(void *context)
{
    const struct exchange *exchange = context;
    return is_sent(exchange->peer) || ppi_mail_is_off(exchange->mailing);
}

pp_status ppi_mail_send(const struct ppi_mailing *mailing, int rank, const void *data, size_t size)
{
    struct exchange exchange = {.mailing = mailing};
    pp_status status = ppi_mail_reach(mailing->lane, rank, &exchange.peer);
    if (status == PP_OK)
        status = ppi_mail_post(exchange.peer, &mailing->envelope, data, size);
    if (status != PP_OK)
        return status;
    if (!is_sent(exchange.peer))
        ppi_block(mailing->lane, ppi_mail_cause(mailing->lane, exchange.peer), is_sent_or_off,
                  &exchange);
    status = ppi_mail_check(mailing);
    if (status == PP_OK && exchange.peer->failure != PP_OK &&
        exchange.peer->outbox.collective_frames > 0)
        return ppi_mail_fail_gone(exchange.peer);
    return status;
}

/* ---- Receiving ---- */

pp_status ppi_mail_place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                         void *user)
{
    (void)user;
    struct ppi_addressee *addressee = lane->mailbox.addressee;
    if (!addressee || parcel->size != sizeof(struct ppi_envelope) || parcel->chunk_count != 1)
        return ppi_mail_fail_malformed(lane->peers[parcel->source]);
    chunks[0].data = *context = addressee->place(addressee, parcel);
    return *context ? PP_OK : PP_ERR_REFUSED;
}

static void hold(struct ppi_peer *peer, const pp_parcel *parcel)
{
    pp_port *lane = peer->lane;
    const struct ppi_envelope *envelope = parcel->data;
    if (parcel->size < sizeof *envelope ||
        (envelope->kind == PPI_LETTER_NOTICE && envelope->culprit >= (uint32_t)lane->job->size)) {
        ppi_mail_fail_malformed(peer);
        return;
    }
    const size_t size = parcel->size - sizeof *envelope;
    struct ppi_letter *letter = ppi_pool_take(&lane->pool, sizeof *letter + size);
    if (!letter) {
        ppi_peer_lose_for_memory(peer);
        return;
    }
    *letter = (struct ppi_letter){.source = peer->rank, .size = size, .envelope = *envelope};
    ppi_copy(letter->content, envelope + 1, size);
    ppi_list_append(&lane->mailbox.letters, &letter->node);
    if (envelope->kind == PPI_LETTER_NOTICE)
        ppi_answer_notice(peer, envelope);
}

void ppi_mail_on_arrival(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    struct ppi_peer *peer = lane->peers[parcel->source];
    if (parcel->chunk_count > 0)
        lane->mailbox.addressee->take(lane->mailbox.addressee, parcel);
    else
        hold(peer, parcel);
}

static struct ppi_letter *look_for(const struct ppi_mailing *mailing, int rank)
{
    PPI_EACH (struct ppi_letter, letter, &mailing->lane->mailbox.letters)
        if (letter->source == rank && letter->envelope.tag == mailing->envelope.tag &&
            letter->envelope.kind != PPI_LETTER_NOTICE)
            return letter;
    return NULL;
}

static bool has_come_or_never_will(void *context)
{
    struct exchange *exchange = context;
    const struct ppi_peer *peer = exchange->peer;
    exchange->letter = look_for(exchange->mailing, peer->rank);
    return (exchange->letter ? ppi_outbox_is_drained(peer) : ppi_mail_is_gone(peer)) ||
           ppi_mail_is_off(exchange->mailing);
}

pp_status ppi_mail_receive(const struct ppi_mailing *mailing, int rank, struct ppi_letter **letter)
{
    struct exchange exchange = {.mailing = mailing, .peer = mailing->lane->peers[rank]};
    /* Without a link to it, its death would go unnoticed. */
    pp_status status = exchange.peer ? PP_OK : ppi_mail_reach(mailing->lane, rank, &exchange.peer);
    if (status != PP_OK)
        return status;
    ppi_block(mailing->lane, ppi_mail_cause(mailing->lane, exchange.peer), has_come_or_never_will,
              &exchange);
    status = ppi_mail_check(mailing);
    if (status != PP_OK)
        return status;
    if (!exchange.letter)
        return ppi_mail_fail_gone(exchange.peer);
    ppi_list_remove(&exchange.letter->node);
    *letter = exchange.letter;
    return PP_OK;
}

pp_chunk ppi_mail_content(const struct ppi_letter *letter)
{
    return (pp_chunk){letter->content, letter->size};
}

void ppi_mail_release(const struct ppi_mailing *mailing, struct ppi_letter *letter)
{
    if (letter)
        ppi_pool_give(&mailing->lane->pool, letter, sizeof *letter + letter->size);
}

void ppi_mail_discard(pp_port *lane)
{
    for (struct ppi_letter *letter; (letter = ppi_list_pop(&lane->mailbox.letters));)
        ppi_pool_give(&lane->pool, letter, sizeof *letter + letter->size);
}
