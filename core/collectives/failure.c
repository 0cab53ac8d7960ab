/* Finds out that a collective cannot finish, and puts the reason into words. */
#include "core/collectives/failure.h"

#include "base/error.h"
#include "core/parcels/send.h"
#include "core/state/completion.h"

bool ppi_mail_is_gone(const struct ppi_peer *peer)
{
    return peer->failure != PP_OK || peer->got_goodbye;
}

pp_status ppi_mail_fail_gone(const struct ppi_peer *peer)
{
    peer->lane->mailbox.culprit = peer->rank;
    /* A peer that is only doomed has not failed yet, but has said no goodbye either. */
    if (peer->failure != PP_OK || !peer->got_goodbye)
        return ppi_peer_fail(peer);
    return ppi_fail(PP_ERR_PEER_LOST,
                    "rank %d closed its port while this rank was in a collective; every rank must "
                    "call the same ones, in one order",
                    peer->rank);
}

pp_status ppi_mail_fail_malformed(struct ppi_peer *peer)
{
    ppi_peer_lose(peer, ppi_fail(PP_ERR_PROVIDER, "it sent a malformed letter"));
    return ppi_mail_fail_gone(peer);
}

pp_status ppi_mail_fail_for(pp_port *lane, int culprit)
{
    const struct ppi_peer *peer = lane->peers[culprit];
    if (peer && ppi_mail_is_gone(peer))
        return ppi_mail_fail_gone(peer);
    lane->mailbox.culprit = culprit;
    return ppi_fail(PP_ERR_PEER_LOST,
                    "rank %d is lost to the collectives: it ended, closed its port, or failed in "
                    "the middle of one",
                    culprit);
}

pp_status ppi_mail_reach(pp_port *lane, int rank, struct ppi_peer **peer)
{
    pp_status status = ppi_reach(lane, rank, peer);
    return status != PP_OK && lane->peers[rank] ? ppi_mail_fail_gone(lane->peers[rank]) : status;
}

const struct ppi_envelope *ppi_mail_notice_from(const pp_port *lane, int rank)
{
    PPI_EACH (struct ppi_letter, letter, &lane->mailbox.letters)
        if (letter->envelope.kind == PPI_LETTER_NOTICE && letter->source == rank)
            return &letter->envelope;
    return NULL;
}

/* A rank that gave up in a later collective has done its part in this one. */
static const struct ppi_envelope *notice_for(const struct ppi_mailing *mailing)
{
    PPI_EACH (struct ppi_letter, letter, &mailing->lane->mailbox.letters)
        if (letter->envelope.kind == PPI_LETTER_NOTICE &&
            !ppi_is_before(mailing->envelope.tag, letter->envelope.tag))
            return &letter->envelope;
    return NULL;
}

bool ppi_mail_is_off(const struct ppi_mailing *mailing)
{
    const struct ppi_mailbox *mailbox = &mailing->lane->mailbox;
    return mailbox->refuser || mailbox->is_hopeless || notice_for(mailing);
}

pp_status ppi_mail_check(const struct ppi_mailing *mailing)
{
    struct ppi_mailbox *mailbox = &mailing->lane->mailbox;
    const struct ppi_envelope *notice = notice_for(mailing);
    if (notice)
        return ppi_mail_fail_for(mailing->lane, (int)notice->culprit);
    if (mailbox->is_hopeless)
        return ppi_mail_fail_gone(mailing->lane->first_lost);
    if (!mailbox->refuser)
        return PP_OK;
    mailbox->culprit = mailbox->refuser->rank;
    return ppi_transfer_fail(mailbox->refuser, mailbox->refusal);
}
