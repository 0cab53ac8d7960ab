/* Turns the tags of writes into signals, and counts the signals of each link so that none is lost
 * or duplicated. rma.c is the sender's side. */
#include "core/memory/signals.h"

#include <stdlib.h>

#include "core/link/peer_loss.h"
#include "core/memory/control.h"
#include "core/state/threads/postponed.h"

struct ppi_signal_id {
    struct ppi_view *view; /* NULL while the id is not in use. */
    struct ppi_route *route;
    uint32_t epoch;
    uint32_t next;
    /* A rail may report a tag after the link has closed. The id of a closed link is therefore
     * quarantined until the rail has been polled empty. */
    const struct ppi_rail *rail;
    uint32_t empty_polls;
};

static bool is_live(const struct ppi_signal_id *entry)
{
    return entry->view && ppi_route_has_link(entry->route, entry->epoch);
}

/* Takes the first id of a list. Returns 0 if there is none below `limit`. */
static uint32_t pop(struct ppi_signal_ids *ids, uint32_t *first, uint32_t limit)
{
    uint32_t number = *first;
    if (number == 0 || number >= limit)
        return 0;
    *first = ids->all[number].next;
    return number;
}

static bool is_quarantine_over(const struct ppi_signal_ids *ids)
{
    if (ids->first_quarantined == 0)
        return false;
    const struct ppi_signal_id *entry = &ids->all[ids->first_quarantined];
    return entry->rail->empty_polls - entry->empty_polls > 1;
}

uint32_t ppi_signal_id_allocate(struct ppi_view *view, struct ppi_route *route)
{
    struct ppi_signal_ids *ids = &view->lane->memory.signal_ids;
    const uint32_t limit = ppi_signal_id_limit(route->rail->tag_bits);
    uint32_t number = pop(ids, &ids->first_free, limit);
    if (number == 0 && is_quarantine_over(ids))
        number = pop(ids, &ids->first_quarantined, limit);
    if (number == 0 && ids->used + 1 < limit &&
        ppi_array_make_room(&ids->all, ids->used + 1, sizeof *ids->all))
        number = ++ids->used;
    if (number != 0)
        ids->all[number] = (struct ppi_signal_id){view, route, route->epoch, .rail = route->rail};
    return number;
}

void ppi_signal_id_free(pp_port *lane, uint32_t number)
{
    if (number == 0)
        return;
    struct ppi_signal_ids *ids = &lane->memory.signal_ids;
    struct ppi_signal_id *entry = &ids->all[number];
    assert(entry->view);
    if (is_live(entry)) {
        entry->next = ids->first_free;
        ids->first_free = number;
    } else {
        entry->empty_polls = entry->rail->empty_polls;
        *(ids->first_quarantined ? &ids->all[ids->last_quarantined].next
                                 : &ids->first_quarantined) = number;
        ids->last_quarantined = number;
    }
    entry->view = NULL;
}

static void send_count(struct ppi_route *route, enum ppi_control_kind kind, uint32_t epoch)
{
    struct ppi_region_control message = ppi_region_control_for(kind, route, 0);
    message.epoch = epoch;
    message.number = route->signals.received;
    ppi_region_control_send(route->peer, &message);
}

void ppi_signals_acknowledge(struct ppi_route *route)
{
    if (route->signals.unsettled_epoch == 0)
        send_count(route, PPI_CONTROL_TAKEN, route->epoch);
}

/* Sends the final count of a closed link, once the link's last signal has been handled. */
static void settle_if_due(struct ppi_route *route)
{
    struct ppi_signal_count *signals = &route->signals;
    if (signals->unsettled_epoch == 0 || signals->postponed > 0)
        return;
    send_count(route, PPI_CONTROL_SETTLED, signals->unsettled_epoch);
    signals->received = signals->unsettled_epoch = 0;
}

void ppi_signal_count_close(struct ppi_route *route)
{
    struct ppi_signal_count *signals = &route->signals;
    if (signals->has_importers)
        signals->unsettled_epoch = route->epoch;
    signals->has_importers = false;
    signals->sent = signals->acked = 0;
    settle_if_due(route);
}

static void deliver(const struct ppi_signal_id *entry, uint64_t tag)
{
    const struct ppi_view *view = entry->view;
    struct ppi_route *route = entry->route;
    route->signals.received++;
    ppi_region_signal(view->region, view->lane, route->peer->rank,
                      tag >> ppi_value_shift(route->rail->tag_bits));
    ppi_peer_count_handled(route->peer);
    if (tag & PPI_SIGNAL_WANTS_ACK || view->is_closing)
        ppi_signals_acknowledge(route);
}

struct postponed_signal {
    struct ppi_route *route;
    uint32_t epoch, number;
    uint64_t tag;
};

static void resume_signal(struct ppi_peer *peer, const void *bytes, size_t size)
{
    (void)size;
    const struct postponed_signal *signal = bytes;
    const struct ppi_signal_id *entry = &peer->lane->memory.signal_ids.all[signal->number];
    /* A revocation may have freed the id in the meantime. */
    if (entry->view && entry->route == signal->route && entry->epoch == signal->epoch)
        deliver(entry, signal->tag);
    assert(signal->route->signals.postponed > 0);
    signal->route->signals.postponed--;
    settle_if_due(signal->route);
}

void ppi_signal_take(pp_port *lane, const struct ppi_rail *rail, uint64_t tag, uint32_t source)
{
    const struct ppi_signal_ids *ids = &lane->memory.signal_ids;
    uint32_t number =
        (uint32_t)(tag >> PPI_SIGNAL_ID_SHIFT) & (ppi_signal_id_limit(rail->tag_bits) - 1);
    /* A signal from a closed link is dropped and not counted, so its sender retransmits it. */
    if (number == 0 || number > ids->used || !is_live(&ids->all[number]) ||
        ids->all[number].route->link->source != source)
        return;
    const struct ppi_signal_id *entry = &ids->all[number];
    if (!ppi_is_postponing(lane)) {
        deliver(entry, tag);
        return;
    }
    const struct postponed_signal signal = {entry->route, entry->epoch, number, tag};
    if (ppi_postpone(entry->route->peer, resume_signal, &signal, sizeof signal))
        entry->route->signals.postponed++;
    else
        ppi_peer_lose_for_memory(entry->route->peer);
}
