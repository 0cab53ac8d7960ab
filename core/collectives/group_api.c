/* The program's calls that open, close and describe a group.
 *
 * Members number each other differently, so a group's id is made from what they all know: the tag,
 * and each member's job and rank. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/collectives/group.h"
#include "core/collectives/message.h"
#include "core/link/connection.h"

struct identity {
    uint64_t hash;
    int number;
};

static pp_status identify(const pp_port *lane, int number, struct identity *identity)
{
    struct ppi_job *job = lane->job;
    *identity = (struct identity){ppi_mix(ppi_mix(0, job->id), (uint64_t)number), number};
    if (number >= 0 && number < job->size)
        return PP_OK;
    if (!ppi_was_connected(job, number))
        return ppi_fail(PP_ERR_ARGUMENT, "pp_group_open: %d is neither a rank nor a connected peer",
                        number);
    struct ppi_connection *connection = ppi_connection_find(job, number);
    if (!connection)
        return ppi_connection_fail(job, number);
    identity->hash = ppi_mix(ppi_mix(0, connection->remote.job), connection->remote.rank);
    const int lane_count = connection->remote.lane_count;
    ppi_connection_release(connection);
    return lane->index < lane_count
               ? PP_OK
               : ppi_fail(PP_ERR_ARGUMENT,
                          "pp_group_open: peer %d has no lane %d, and every member must use the "
                          "lane of the same index",
                          number, lane->index);
}

static int compare_identities(const void *first, const void *second)
{
    const struct identity *a = first, *b = second;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

/* Adds the set of members to `id`, which is never 0 afterwards, and their order to `order`. */
static pp_status hash_members(const pp_group *group, struct identity *all, uint64_t *id,
                              uint64_t *order)
{
    for (int i = 0; i < group->size; i++) {
        const pp_status status = identify(group->lane, ppi_member_number(group, i), &all[i]);
        if (status != PP_OK)
            return status;
        *order = ppi_mix(*order, all[i].hash);
    }
    qsort(all, (size_t)group->size, sizeof *all, compare_identities);
    for (int i = 0; i < group->size; i++) {
        if (i > 0 && all[i].hash == all[i - 1].hash)
            return ppi_fail(PP_ERR_ARGUMENT,
                            "pp_group_open: the list has one process twice, as %d and as %d",
                            all[i - 1].number, all[i].number);
        *id = ppi_mix(*id, all[i].hash);
    }
    *id += *id == 0;
    return PP_OK;
}

static pp_status open_with_tag(pp_group *group, uint64_t tag, struct identity *identities)
{
    pp_port *lane = group->lane;
    uint64_t id = group->tag.key = ppi_mix(0, tag), order = 0;
    const pp_status status = hash_members(group, identities, &id, &order);
    if (status != PP_OK)
        return status;
    group->index = ppi_member_find(group, lane->job->rank);
    if (group->index < 0)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_group_open: the list must include the caller, rank %d",
                        lane->job->rank);
    if (ppi_table_find(&lane->collectives.tags, group->tag.key))
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_group_open: a group with the tag %" PRIu64 " is open on this lane",
                        tag);
    struct ppi_group_slot *slot = ppi_slot_get(lane, id);
    group->has_tag = slot && ppi_table_add(&lane->collectives.tags, &group->tag);
    if (!group->has_tag)
        return ppi_out_of_memory("a group");
    ppi_group_open(group, slot, (uint32_t)order);
    return PP_OK;
}

pp_status pp_group_open(pp_port *port, const int *peers, int count, uint64_t tag, pp_group **group)
{
    if (!group)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_group_open needs a place for the group");
    *group = NULL;
    pp_status status = ppi_require_phase(port, PPI_RUNNING, "pp_group_open");
    if (status != PP_OK)
        return status;
    const int most = peers ? ppi_numbers_given(port->job) : port->job->size;
    if (count < 1 || count > most)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_group_open: the count is %d, but can only be 1 to %d",
                        count, most);
    pp_group *made = ppi_group_create(port, count, peers != NULL);
    struct identity *identities = malloc((size_t)count * sizeof *identities);
    if (made && peers)
        memcpy(made->peers, peers, (size_t)count * sizeof *peers);
    ppi_lock(port);
    status =
        made && identities ? open_with_tag(made, tag, identities) : ppi_out_of_memory("a group");
    ppi_unlock(port);
    free(identities);
    if (status == PP_OK)
        *group = made;
    else
        free(made);
    return status;
}

void pp_group_close(pp_group *group)
{
    if (!group)
        return;
    pp_port *lane = group->lane;
    ppi_lock(lane);
    ppi_group_close(group);
    ppi_unlock(lane);
}

int pp_group_size(const pp_group *group)
{
    return group ? group->size : -1;
}

int pp_group_index(const pp_group *group)
{
    return group ? group->index : -1;
}

int pp_group_peer(const pp_group *group, int index)
{
    return group && index >= 0 && index < group->size ? ppi_member_number(group, index) : -1;
}

void pp_group_set_timeout(pp_group *group, int timeout_ms)
{
    if (!group)
        return;
    ppi_lock(group->lane);
    group->timeout_ms = timeout_ms;
    ppi_unlock(group->lane);
}
