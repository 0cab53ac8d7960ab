/* Turns tags into signals, and counts them for each link so that none is lost or repeated. */
#include "core/memory/signals.h"

#include <stdlib.h>

#include "core/memory/control.h"
#include "core/state/postponed.h"

struct ppi_slot {
    struct ppi_view *view; /* NULL while it is not in use. */
    struct ppi_route *route;
    uint32_t epoch;
    uint32_t next;
    /* A rail may report a tag after its link was closed, so the slot rests until none is left. */
    const struct ppi_rail *rail;
    uint32_t empty_polls;
};

static bool is_live(const struct ppi_slot *slot)
{
    return slot->view && slot->route->link && slot->route->epoch == slot->epoch;
}

static uint32_t pop(struct ppi_slots *slots, uint32_t *first, uint32_t limit)
{
    uint32_t number = *first;
    if (number == 0 || number >= limit)
        return 0;
    *first = slots->all[number].next;
    return number;
}

static bool has_rested(const struct ppi_slots *slots)
{
    if (slots->first_resting == 0)
        return false;
    const struct ppi_slot *slot = &slots->all[slots->first_resting];
    return slot->rail->empty_polls - slot->empty_polls > 1;
}

static uint32_t add(struct ppi_slots *slots, uint32_t limit)
{
    uint32_t number = slots->used + 1;
    if (number >= limit)
        return 0;
    if (number >= slots->capacity) {
        uint32_t capacity = slots->capacity ? 2 * slots->capacity : 16;
        struct ppi_slot *all = reallocarray(slots->all, capacity, sizeof *all);
        if (!all)
            return 0;
        slots->all = all;
        slots->capacity = capacity;
    }
    return slots->used = number;
}

uint32_t ppi_slot_take(struct ppi_view *view, struct ppi_route *route)
{
    struct ppi_slots *slots = &view->lane->memory.slots;
    const uint32_t limit = ppi_slot_limit(route->rail->tag_bits);
    uint32_t number = pop(slots, &slots->first_free, limit);
    if (number == 0 && has_rested(slots))
        number = pop(slots, &slots->first_resting, limit);
    if (number == 0)
        number = add(slots, limit);
    if (number != 0)
        slots->all[number] = (struct ppi_slot){view, route, route->epoch, .rail = route->rail};
    return number;
}

void ppi_slot_give(pp_port *lane, uint32_t number)
{
    if (number == 0)
        return;
    struct ppi_slots *slots = &lane->memory.slots;
    struct ppi_slot *slot = &slots->all[number];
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
    struct ppi_region_step step = ppi_step_about(kind, route, 0);
    step.epoch = epoch;
    step.number = route->tally.taken;
    ppi_step_send(route->peer, &step);
}

void ppi_tally_report(struct ppi_route *route)
{
    if (route->tally.unsettled_epoch == 0)
        report(route, PPI_CONTROL_TAKEN, route->epoch);
}

/* Gives the final count of a link that is closed, once its last signal has been handled. */
static void settle_if_due(struct ppi_route *route)
{
    struct ppi_tally *tally = &route->tally;
    if (tally->unsettled_epoch == 0 || tally->postponed > 0)
        return;
    report(route, PPI_CONTROL_SETTLED, tally->unsettled_epoch);
    tally->taken = tally->unsettled_epoch = 0;
}

void ppi_tally_close(struct ppi_route *route)
{
    struct ppi_tally *tally = &route->tally;
    if (tally->has_guests)
        tally->unsettled_epoch = route->epoch;
    tally->has_guests = false;
    tally->sent = tally->answered = 0;
    settle_if_due(route);
}

static void deliver(const struct ppi_slot *slot, uint64_t tag)
{
    const struct ppi_view *view = slot->view;
    struct ppi_route *route = slot->route;
    route->tally.taken++;
    ppi_region_signal(view->region, view->lane, route->peer->rank,
                      tag >> ppi_value_shift(route->rail->tag_bits));
    ppi_peer_count_handled(route->peer);
    if (tag & PPI_ANSWER_NOW || view->is_closing)
        ppi_tally_report(route);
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
    const struct ppi_slot *slot = &peer->lane->memory.slots.all[signal->number];
    /* A revocation may have freed the slot meanwhile. */
    if (slot->view && slot->route == signal->route && slot->epoch == signal->epoch)
        deliver(slot, signal->tag);
    signal->route->tally.postponed--;
    settle_if_due(signal->route);
}

void ppi_slots_take_signal(pp_port *lane, const struct ppi_rail *rail, uint64_t tag)
{
    const struct ppi_slots *slots = &lane->memory.slots;
    uint32_t number = (uint32_t)(tag >> PPI_SLOT_SHIFT) & (ppi_slot_limit(rail->tag_bits) - 1);
    /* One from a closed link is not counted, so its sender repeats it. */
    if (number == 0 || number > slots->used || !is_live(&slots->all[number]))
        return;
    const struct ppi_slot *slot = &slots->all[number];
    if (!lane->background.postpones) {
        deliver(slot, tag);
        return;
    }
    const struct postponed_signal signal = {slot->route, slot->epoch, number, tag};
    slot->route->tally.postponed +=
        ppi_postpone(slot->route->peer, resume_signal, &signal, sizeof signal);
}
