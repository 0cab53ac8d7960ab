/* A lane's groups, and the slots under which messages find them. */
#pragma once

#include "core/collectives/records.h"

void ppi_collectives_init(struct ppi_collectives *collectives);
/* No operation may be left. */
void ppi_collectives_free(pp_port *lane);

/* ---- Slots ---- */

/* Returns NULL if the lane has no slot with that id. */
static inline struct ppi_group_slot *ppi_slot_find(const pp_port *lane, uint64_t id)
{
    return id == 0 ? lane->collectives.world->slot : ppi_table_find(&lane->collectives.slots, id);
}

/* Makes the slot if there is none. Returns NULL if memory has run out. */
struct ppi_group_slot *ppi_slot_get(pp_port *lane, uint64_t id);
void ppi_slot_free_if_unused(pp_port *lane, struct ppi_group_slot *slot);

/* Returns the open group of that epoch, or NULL. `slot` may be NULL. */
static inline pp_group *ppi_slot_group(const struct ppi_group_slot *slot, uint32_t epoch)
{
    return slot && slot->epoch == epoch ? slot->group : NULL;
}

/* ---- Groups ---- */

/* Returns a group from malloc that is not yet open, or NULL. The caller fills in its members. */
pp_group *ppi_group_create(pp_port *lane, int size, bool has_peers);
/* Opens the group in a slot that has none open. `order` is a hash of the order of its members. */
void ppi_group_open(pp_group *group, struct ppi_group_slot *slot, uint32_t order);
/* Opens the group of the whole job. Returns false if memory has run out. */
bool ppi_world_open(pp_port *lane);

/* Closes an open group, which is freed once its last `done` is due. */
void ppi_group_close(pp_group *group);
/* Ends what is under way in all of the lane's groups with PP_ERR_CANCELED. */
void ppi_groups_cancel_all(pp_port *lane);

void ppi_group_free(pp_group *group);
static inline void ppi_group_free_if_unused(pp_group *group)
{
    if (!group->slot && ppi_list_is_empty(&group->operations) && group->shrinking != PPI_SHRINKING)
        ppi_group_free(group);
}
