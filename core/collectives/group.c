/* Opens, closes and frees groups. */
#include "core/collectives/group.h"

#include <stdlib.h>

#include "core/collectives/failure.h"
#include "core/collectives/message.h"
#include "core/collectives/unexpected.h"

void ppi_collectives_init(struct ppi_collectives *collectives)
{
    PPI_INIT_LISTS(&collectives->groups, &collectives->all_slots, &collectives->stalled,
                   &collectives->rosters);
}

void ppi_collectives_free(pp_port *lane)
{
    struct ppi_collectives *collectives = &lane->collectives;
    while (ppi_table_drain(&collectives->tags))
        continue;
    PPI_EACH (pp_group, group, &collectives->groups)
        ppi_group_free(group);
    PPI_EACH_BY (struct ppi_group_slot, slot, &collectives->all_slots, node) {
        ppi_collective_messages_free(lane, &slot->unexpected);
        ppi_collective_messages_free(lane, &slot->early);
    }
    ppi_collective_messages_free(lane, &collectives->rosters);
    ppi_table_free(&collectives->slots);
    ppi_table_free(&collectives->operations);
}

/* ---- Slots ---- */

struct ppi_group_slot *ppi_slot_get(pp_port *lane, uint64_t id)
{
    struct ppi_group_slot *slot = ppi_table_find(&lane->collectives.slots, id);
    if (!slot && (slot = ppi_table_add_new(&lane->collectives.slots, id, sizeof *slot))) {
        PPI_INIT_LISTS(&slot->unexpected, &slot->early);
        ppi_list_append(&lane->collectives.all_slots, &slot->node);
    }
    return slot;
}

void ppi_slot_free_if_unused(pp_port *lane, struct ppi_group_slot *slot)
{
    if (slot->group || slot->epoch > 0 || slot->is_reserved || !ppi_list_is_empty(&slot->early))
        return;
    ppi_table_remove(&lane->collectives.slots, &slot->entry);
    ppi_list_remove(&slot->node);
    free(slot);
}

/* ---- Groups ---- */

pp_group *ppi_group_create(pp_port *lane, int size, bool has_peers)
{
    pp_group *group = malloc(sizeof *group + (has_peers ? (size_t)size * sizeof *group->peers : 0));
    if (!group)
        return NULL;
    *group = (pp_group){.lane = lane, .size = size, .timeout_ms = -1, .has_peers = has_peers};
    PPI_INIT_LISTS(&group->node, &group->operations, &group->shrink_messages);
    return group;
}

/* A connected peer of which this lane knows nothing is found lost when a collective needs it. */
static void find_departures(pp_group *group)
{
    for (int i = 0; i < group->size && (group->has_peers || group->lane->first_lost); i++) {
        const struct ppi_peer *peer = ppi_peer_find(group->lane, ppi_member_number(group, i));
        if (peer && peer->collectives.has_departed)
            ppi_group_note_departure(group, i);
    }
}

void ppi_group_open(pp_group *group, struct ppi_group_slot *slot, uint32_t order)
{
    assert(!slot->group);
    group->envelope = (struct ppi_envelope){slot->entry.key, slot->epoch, .order = order};
    group->slot = slot;
    slot->group = group;
    ppi_list_append(&group->lane->collectives.groups, &group->node);
    find_departures(group);
    ppi_unexpected_review(group->lane, slot);
}

bool ppi_world_open(pp_port *lane)
{
    struct ppi_group_slot *slot = ppi_slot_get(lane, 0);
    pp_group *world = slot ? ppi_group_create(lane, lane->job->size, false) : NULL;
    if (!world)
        return false;
    world->index = lane->job->rank;
    lane->collectives.world = world;
    ppi_group_open(world, slot, 0);
    return true;
}

static void cancel(pp_group *group)
{
    bool has_any = false;
    PPI_EACH (struct ppi_collective, operation, &group->operations)
        if (operation->state == PPI_OPERATION_RUNS) {
            operation->status = PP_ERR_CANCELED;
            has_any = true;
        }
    if (has_any)
        ppi_group_fail_all(group,
                           &(struct ppi_abort){PPI_ABORT_CLOSED, .blamed = (uint32_t)group->index});
}

void ppi_groups_cancel_all(pp_port *lane)
{
    PPI_EACH (pp_group, group, &lane->collectives.groups)
        cancel(group);
}

void ppi_group_close(pp_group *group)
{
    struct ppi_group_slot *slot = group->slot;
    cancel(group);
    if (group->has_tag)
        ppi_table_remove(&group->lane->collectives.tags, &group->tag);
    ppi_list_splice(&slot->unexpected, &group->shrink_messages);
    group->slot = NULL;
    slot->group = NULL;
    slot->epoch++;
    ppi_unexpected_review(group->lane, slot);
    ppi_group_free_if_unused(group);
}

void ppi_group_free(pp_group *group)
{
    assert(ppi_list_is_empty(&group->operations));
    ppi_collective_messages_free(group->lane, &group->shrink_messages);
    ppi_list_remove(&group->node);
    free(group->layout);
    free(group);
}
