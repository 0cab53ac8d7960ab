/* Sends letters as ordinary parcels, and holds those that come before they are asked for. */
#include "core/mail.h"

#include "core/error.h"
#include "core/flush.h"
#include "core/keep.h"
#include "core/progress.h"
#include "core/send.h"
#include "core/submit.h"
#include "core/wait.h"

struct ppi_mailing ppi_mail_begin(pp_port *lane)
{
    ppi_flush_bursts(lane);
    return (struct ppi_mailing){lane, lane->collectives++};
}

pp_status ppi_mail_send(const struct ppi_mailing *mailing, int rank, const void *data, size_t size)
{
    const pp_chunk content = {data, size};
    const struct ppi_outgoing letter = {
        .action = PPI_MAIL,
        .number = PPI_MAIL,
        .body = &mailing->tag,
        .body_size = sizeof mailing->tag,
        .chunks = &content,
        .chunk_count = size > 0,
        .payload_size = sizeof mailing->tag + size,
    };
    struct ppi_peer *peer;
    pp_status status = ppi_reach(mailing->lane, rank, &peer);
    struct ppi_result result = {0};
    if (status == PP_OK)
        status = ppi_submit(peer, &letter, ppi_result_done(&result));
    if (status != PP_OK)
        return status;
    /* Either rank may leave the collective and compute. So the letter must need no more progress
     * here, and what handlers queue behind it must not be waited for. */
    ppi_flush_begin(peer);
    status = ppi_result_await(&result, peer);
    pp_status flushed = ppi_flush_end(peer);
    return status == PP_OK ? flushed : status;
}

void ppi_mail_on_arrival(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    struct ppi_peer *peer = lane->peers[parcel->source];
    if (parcel->size != sizeof(uint64_t) || parcel->chunk_count > 1) {
        ppi_peer_lose(peer, ppi_fail(PP_ERR_PROVIDER, "it sent a malformed letter"));
        return;
    }
    struct ppi_arrival *letter = ppi_keep_current(lane);
    if (letter)
        ppi_list_append(&lane->mail, &letter->node);
    else
        ppi_peer_lose_for_memory(peer);
}

struct search {
    const struct ppi_mailing *mailing;
    int rank;
    struct ppi_arrival *found;
};

static bool look(struct search *search)
{
    PPI_EACH (struct ppi_arrival, letter, &search->mailing->lane->mail)
        if (letter->parcel.source == search->rank &&
            *(const uint64_t *)letter->parcel.data == search->mailing->tag)
            search->found = letter;
    return search->found != NULL;
}

static bool has_come_or_never_will(void *context)
{
    struct search *search = context;
    const struct ppi_peer *peer = search->mailing->lane->peers[search->rank];
    return look(search) || peer->failure != PP_OK || peer->got_goodbye;
}

pp_status ppi_mail_receive(const struct ppi_mailing *mailing, int rank, struct ppi_arrival **letter)
{
    struct search search = {mailing, rank, NULL};
    if (!look(&search)) {
        /* Without a link to it, its death would go unnoticed. */
        struct ppi_peer *peer;
        pp_status status = ppi_reach(mailing->lane, rank, &peer);
        if (status != PP_OK)
            return status;
        ppi_block(mailing->lane, has_come_or_never_will, &search);
        if (!search.found && peer->failure != PP_OK)
            return ppi_peer_fail(peer);
        if (!search.found)
            return ppi_fail(PP_ERR_PEER_LOST,
                            "rank %d closed its port while this rank was in a "
                            "collective; every rank must call the same ones, in one order",
                            rank);
    }
    ppi_list_remove(&search.found->node);
    *letter = search.found;
    return PP_OK;
}

pp_chunk ppi_mail_content(const struct ppi_arrival *letter)
{
    return letter->parcel.chunk_count ? letter->parcel.chunks[0] : (pp_chunk){0};
}

void ppi_mail_release(const struct ppi_mailing *mailing, struct ppi_arrival *letter)
{
    if (letter)
        ppi_keep_drop(mailing->lane->job, letter);
}
