/* A collective message is a parcel of a built-in action. */
#include "core/collectives/message.h"

#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/link_setup.h"
#include "core/parcels/send/submit.h"

/* ---- Members ---- */

static PPI_OUT_OF_LINE pp_status connect_member(pp_port *lane, int number, struct ppi_peer **peer)
{
    const struct ppi_error error = *ppi_thread_error();
    const pp_status status = ppi_peer_connect(lane, number, peer);
    *ppi_thread_error() = error;
    return status == PP_ERR_MEMORY && !ppi_peer_find(lane, number) ? status
           : status == PP_OK                                       ? PP_OK
                                                                   : PP_ERR_PEER_LOST;
}

pp_status ppi_member_reach(pp_group *group, int index, struct ppi_peer **peer)
{
    const int number = ppi_member_number(group, index);
    *peer = ppi_peer_find(group->lane, number);
    const pp_status status = !*peer ? connect_member(group->lane, number, peer)
                             : ppi_peer_is_active(*peer) && !(*peer)->collectives.has_departed
                                 ? PP_OK
                                 : PP_ERR_PEER_LOST;
    group->has_departures |= status == PP_ERR_PEER_LOST;
    return status;
}

/* Every member that is waited for has been reached, so one with no peer is a connected peer that
 * has gone. */
bool ppi_member_has_departed(const pp_group *group, int index)
{
    const struct ppi_peer *peer = ppi_peer_find(group->lane, ppi_member_number(group, index));
    return !peer || peer->collectives.has_departed;
}

int ppi_member_find(const pp_group *group, int number)
{
    for (int i = 0; group->has_peers && i < group->size; i++)
        if (group->peers[i] == number)
            return i;
    return !group->has_peers && number < group->size ? number : -1;
}

/* ---- Sending ---- */

static bool submit(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                   const struct ppi_segment *segment, pp_chunk data, pp_done done, bool is_followed)
{
    _Alignas(PPI_ALIGNMENT) uint8_t body[PPI_MAX_SMALL];
    uint8_t *end = mempcpy(body, envelope, sizeof *envelope);
    if (segment)
        end = mempcpy(end, segment, sizeof *segment);
    const size_t front = (size_t)(end - body);
    const bool is_inline = !done.call && data.size <= sizeof body - front;
    if (is_inline)
        ppi_copy(end, data.data, data.size);
    const struct ppi_outgoing message = {.action = PPI_COLLECTIVE,
                                         .number = PPI_COLLECTIVE,
                                         .body = body,
                                         .body_size = is_inline ? front + data.size : front,
                                         .chunks = &data,
                                         .chunk_count = !is_inline,
                                         .payload_size = front + data.size,
                                         .is_accepted = true,
                                         .is_eager = !done.call,
                                         .is_followed = is_followed};
    const bool is_sent = ppi_submit(peer, &message, done) == PP_OK;
    ppi_count(peer->lane, PPI_COLLECTIVE_MESSAGES_SENT, is_sent);
    return is_sent;
}

bool ppi_collective_send(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                         const struct ppi_segment *segment, pp_chunk data)
{
    return submit(peer, envelope, segment, data, (pp_done){0}, false);
}

bool ppi_collective_send_ahead(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                               pp_chunk data)
{
    const struct ppi_link *link = ppi_frame_link(peer);
    return submit(peer, envelope, NULL, data, (pp_done){0}, link && !link->rail->caps.lossless);
}

bool ppi_collective_offer(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                          const struct ppi_segment *segment, pp_chunk data, pp_done done)
{
    return submit(peer, envelope, segment, data, done, false);
}

/* ---- Receiving ---- */

bool ppi_collective_message_read(const pp_parcel *parcel, struct ppi_collective_message *message)
{
    const uint8_t *body = parcel->data;
    size_t front = sizeof message->envelope;
    if (parcel->size < front)
        return false;
    memcpy(&message->envelope, body, front);
    message->segment = (struct ppi_segment){0};
    if (message->envelope.kind == PPI_MESSAGE_SEGMENT) {
        if (parcel->size < front + sizeof message->segment)
            return false;
        memcpy(&message->segment, body + front, sizeof message->segment);
        front += sizeof message->segment;
    }
    message->source = parcel->source;
    message->data =
        parcel->chunk_count ? parcel->chunks[0] : (pp_chunk){body + front, parcel->size - front};
    return parcel->chunk_count <= (parcel->size == front) &&
           message->envelope.kind <= PPI_MESSAGE_SHRINK;
}

static size_t stored_size(const struct ppi_collective_message *message)
{
    return sizeof *message + message->data.size;
}

/* A stored message returns its credits. What a rank may send is bounded by the collectives that it
 * has posted, but a connected peer may be any program. */
struct ppi_collective_message *
ppi_collective_message_store(struct ppi_peer *peer, const struct ppi_collective_message *message)
{
    const size_t size = stored_size(message);
    if (peer->connection && peer->collectives.unexpected_bytes + size > ppi_flood_limit(peer)) {
        ppi_peer_lose(peer, PP_ERR_PROVIDER, "it is too far ahead in its groups' collectives");
        return NULL;
    }
    struct ppi_collective_message *copy = ppi_pool_take(&peer->lane->pool, size);
    if (!copy) {
        ppi_peer_lose_for_memory(peer);
        return NULL;
    }
    *copy = *message;
    ppi_list_init(&copy->node);
    ppi_copy(copy + 1, message->data.data, message->data.size);
    copy->data.data = copy + 1;
    peer->collectives.unexpected_bytes += peer->connection ? size : 0;
    return copy;
}

void ppi_collective_message_free(pp_port *lane, struct ppi_collective_message *message)
{
    if (!message)
        return;
    struct ppi_peer *peer =
        message->source >= lane->job->size ? ppi_peer_find(lane, message->source) : NULL;
    if (peer)
        peer->collectives.unexpected_bytes -= stored_size(message);
    ppi_list_remove(&message->node);
    ppi_pool_give(&lane->pool, message, stored_size(message));
}

void ppi_collective_messages_free(pp_port *lane, struct ppi_list *messages)
{
    PPI_EACH (struct ppi_collective_message, message, messages)
        ppi_collective_message_free(lane, message);
}

void ppi_collective_reject(struct ppi_peer *peer)
{
    ppi_peer_lose(peer, PP_ERR_PROVIDER, "it sent a malformed collective message");
}
