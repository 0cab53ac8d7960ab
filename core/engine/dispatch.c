/* Gives each control message to its module, or postpones it if it may run a callback. */
#include "core/engine/dispatch.h"

#include "core/calls/pending.h"
#include "core/collectives/failure.h"
#include "core/engine/survivors.h"
#include "core/link/bypass.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/route.h"
#include "core/memory/control.h"
#include "core/parcels/receive/pull.h"
#include "core/parcels/receive/refusal.h"
#include "core/parcels/send/offer.h"
#include "core/state/threads/postponed.h"

/* `text` follows the message, if the message is a refusal. */
static bool dispatch(struct ppi_peer *peer, const struct ppi_control *control, const void *text)
{
    switch (control->kind) {
    case PPI_CONTROL_GRANT:
        return ppi_offer_take_grant(peer, control);
    case PPI_CONTROL_PULL:
        return ppi_offer_take_pull(peer, control);
    case PPI_CONTROL_FINISH:
        return ppi_offer_take_finish(peer, control);
    case PPI_CONTROL_CLOSED: {
        struct ppi_route *route = ppi_route_find(peer, control->route);
        if (route)
            ppi_route_request_close(route, control->epoch);
        return route != NULL;
    }
    case PPI_CONTROL_ACK_REQUEST:
        ppi_credits_request_ack(&peer->credits);
        return true;
    case PPI_CONTROL_BYPASS:
        ppi_bypass_take_message(peer, control);
        return true;
    case PPI_CONTROL_LEAVE:
        peer->has_left = true;
        return true;
    case PPI_CONTROL_GOODBYE:
        peer->goodbyes |= PPI_GOODBYE_RECEIVED;
        ppi_groups_note_departure(peer);
        return true;
    case PPI_CONTROL_COUNT:
    case PPI_CONTROL_RECOUNT:
        ppi_survivors_take_count(peer, control);
        return true;
    case PPI_CONTROL_REFUSAL:
        return ppi_call_take_refusal(peer, control, text);
    default:
        return false;
    }
}

/* These messages run no callback and depend on no earlier parcel, and our sends wait for them. */
static bool is_taken_in_background(unsigned kind)
{
    switch (kind) {
    case PPI_CONTROL_GRANT:
    case PPI_CONTROL_PULL:
    case PPI_CONTROL_PULLED:
    case PPI_CONTROL_FINISH:
    case PPI_CONTROL_CLOSED:
    case PPI_CONTROL_ACK_REQUEST:
    case PPI_CONTROL_BYPASS:
    case PPI_CONTROL_LEAVE:
    case PPI_CONTROL_ANSWER:
    case PPI_CONTROL_ACCESS_ERROR:
    case PPI_CONTROL_ATTACHED:
    case PPI_CONTROL_REVOKE:
    case PPI_CONTROL_TAKEN:
    case PPI_CONTROL_SETTLED:
        return true;
    default:
        return false;
    }
}

static unsigned kind_of(const uint8_t *message)
{
    return *(const uint16_t *)message;
}

/* Copies a message that is no answer. Returns its whole size, or 0 if it is cut short. */
static size_t read_control(const uint8_t *message, size_t left, struct ppi_control *control)
{
    if (left < sizeof *control)
        return 0;
    memcpy(control, message, sizeof *control);
    const uint64_t text = control->kind == PPI_CONTROL_REFUSAL ? control->size : 0;
    const size_t size = sizeof *control + ppi_round_up(text, PPI_ALIGNMENT);
    return text <= PPI_LONGEST_REFUSAL && size <= left ? size : 0;
}

/* Returns the size of the message, or 0 if the message is malformed. */
static size_t take(struct ppi_peer *peer, const uint8_t *message, size_t left)
{
    if (kind_of(message) >= PPI_CONTROL_ANSWER)
        return ppi_memory_take_control(peer, message, left);
    if (kind_of(message) == PPI_CONTROL_PULLED)
        return ppi_pull_take_bytes(peer, message, left);
    struct ppi_control control;
    const size_t size = read_control(message, left, &control);
    return size > 0 && dispatch(peer, &control, message + sizeof control) ? size : 0;
}

void ppi_reject_frame(struct ppi_peer *peer)
{
    ppi_peer_lose(peer, PP_ERR_PROVIDER, "it sent a malformed frame");
}

static void resume(struct ppi_peer *peer, const void *message, size_t size)
{
    if (!ppi_peer_is_lost(peer) && take(peer, message, size) == 0)
        ppi_reject_frame(peer);
}

/* No answer is postponed. */
static size_t postpone(struct ppi_peer *peer, const uint8_t *message, size_t left)
{
    const size_t size = read_control(message, left, &(struct ppi_control){0});
    if (size > 0 && !ppi_postpone(peer, resume, message, size))
        ppi_peer_lose_for_memory(peer);
    return size;
}

bool ppi_dispatch_controls(struct ppi_peer *peer, const uint8_t *bytes, size_t size)
{
    for (size_t taken; size >= sizeof(uint16_t); bytes += taken, size -= taken) {
        taken = ppi_is_postponing(peer->lane) && !is_taken_in_background(kind_of(bytes))
                    ? postpone(peer, bytes, size)
                    : take(peer, bytes, size);
        if (taken == 0)
            return false;
    }
    return size == 0;
}
