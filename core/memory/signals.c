/* Turns tags into signals, and counts them for each link so that none is lost or repeated. */
#include "core/memory/signals.h"

#include <stdlib.h>

#include "core/link/peer_loss.h"
#include "core/memory/control.h"
#include "core/state/threads/postponed.h"

struct ppi_signal_id {
    struct ppi_view *view; /* NULL while it is not in use. */
    struct ppi_route *route;
    uint32_t epoch;
    uint32_t next;
    /* A rail may report a tag after its link was closed, so the slot rests until none is left. */
    const struct ppi_rail *rail;
    uint32_t empty_polls;
};

static bool is_live(const struct ppi_signal_id *slot)
{
    return slot->view && ppi_route_has_link(slot->route, slot->epoch);
}

static uint32_t pop(struct ppi_signal_ids *slots, uint32_t *first, uint32_t limit)
{
    uint32_t number = *first;
    if (number == 0 || number >= limit)
        return 0;
    *first = slots->all[number].next;
    return number;
}

static bool has_rested(const struct ppi_signal_ids *slots)
{
    if (slots->first_resting == 0)
        return false;
    const struct ppi_signal_id *slot = &slots->all[slots->first_resting];
    return slot->rail->empty_polls - slot->empty_polls > 1;
}

static uint32_t add(struct ppi_signal_ids *slots, uint32_t limit)
{
    uint32_t number = slots->used + 1;
    if (number >= limit)
        return 0;
    if (number >= slots->capacity) {
        uint32_t capacity = slots->capacity ? 2 * slots->capacity : 16;
        struct ppi_signal_id *all = reallocarray(slots->all, capacity, sizeof *all);
        if (!all)
            return 0;
        slots->all = all;
        slots->capacity = capacity;
    }
    return slots->used = number;
}

uint32_t ppi_signal_id_take(struct ppi_view *view, struct ppi_route *route)
{
    struct ppi_signal_ids *slots = &view->lane->memory.slots;
    const uint32_t limit = ppi_signal_id_limit(route->rail->tag_bits);
    uint32_t number = pop(slots, &slots->first_free, limit);
    if (number == 0 && has_rested(slots))
        number = pop(slots, &slots->first_resting, limit);
    if (number == 0)
        number = add(slots, limit);
    if (number != 0)
        slots->all[number] = (struct ppi_signal_id){view, route, route->epoch, .rail = route->rail};
    return number;
}

void ppi_signal_id_give(pp_port *lane, uint32_t number)
{
    if (number == 0)
        return;
    struct ppi_signal_ids *slots = &lane->memory.slots;
    struct ppi_signal_id *slot = &slots->all[number];
    if (is_live(slot)) {
        slot->next = slots->first_free;
        slots->first_free = number;
    } else {
        slot->empty_polls = slot->rail->empty_polls;
        *(slots->first_resting ? &slots->all[slots->last_resting].next : &slots->first_resting) =
            number;
        slots->last_resting = number;
    }
    slot->view = NULL;
}

static void report(struct ppi_route *route, enum ppi_control_kind kind, uint32_t epoch)
{
    struct ppi_region_control step = ppi_region_control_for(kind, route, 0);
    step.epoch = epoch;
    step.number = route->signals.taken;
    ppi_region_control_send(route->peer, &step);
}

void ppi_signal_count_report(struct ppi_route *route)
{
    if (route->signals.unsettled_epoch == 0)
        report(route, PPI_CONTROL_TAKEN, route->epoch);
}

/* Gives the final count of a link that is closed, once its last signal has been handled. */
static void settle_if_due(struct ppi_route *route)
{
    struct ppi_signal_count *signals = &route->signals;
    if (signals->unsettled_epoch == 0 || signals->postponed > 0)
        return;
    report(route, PPI_CONTROL_SETTLED, signals->unsettled_epoch);
    signals->taken = signals->unsettled_epoch = 0;
}

void ppi_signal_count_close(struct ppi_route *route)
{
    struct ppi_signal_count *signals = &route->signals;
    if (signals->has_importers)
        signals->unsettled_epoch = route->epoch;
    signals->has_importers = false;
    signals->sent = signals->answered = 0;
    settle_if_due(route);
}

static void deliver(const struct ppi_signal_id *slot, uint64_t tag)
{
    const struct ppi_view *view = slot->view;
    struct ppi_route *route = slot->route;
    route->signals.taken++;
    ppi_region_signal(view->region, view->lane, route->peer->rank,
                      tag >> ppi_value_shift(route->rail->tag_bits));
    ppi_peer_count_handled(route->peer);
    if (tag & PPI_ANSWER_NOW || view->is_closing)
        ppi_signal_count_report(route);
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
    const struct ppi_signal_id *slot = &peer->lane->memory.slots.all[signal->number];
    /* A revocation may have freed the slot meanwhile. */
    if (slot->view && slot->route == signal->route && slot->epoch == signal->epoch)
        deliver(slot, signal->tag);
    signal->route->signals.postponed--;
    settle_if_due(signal->route);
}

void ppi_signal_take(pp_port *lane, const struct ppi_rail *rail, uint64_t tag)
{
    const struct ppi_signal_ids *slots = &lane->memory.slots;
    uint32_t number =
        (uint32_t)(tag >> PPI_SIGNAL_ID_SHIFT) & (ppi_signal_id_limit(rail->tag_bits) - 1);
    /* One from a closed link is not counted, so its sender repeats it. */
    if (number == 0 || number > slots->used || !is_live(&slots->all[number]))
        return;
    const struct ppi_signal_id *slot = &slots->all[number];
    if (!ppi_is_postponing(lane)) {
        deliver(slot, tag);
        return;
    }
    const struct postponed_signal signal = {slot->route, slot->epoch, number, tag};
    if (ppi_postpone(slot->route->peer, resume_signal, &signal, sizeof signal))
        slot->route->signals.postponed++;
    else
        ppi_peer_lose_for_memory(slot->route->peer);
}
