/* The simulated shm rail's direct access to a peer's memory: mappings, cross-memory attach and
 * fences.
 *
 * A rank may be stopped in the middle of an access, as by SIGSTOP, while the other ranks run on.
 * If the owner of the memory does not wait for that access, the rest of the copy shows up as wrong
 * bytes or as a write to memory that is no longer registered. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "core/state/lane.h"
#include "tests/sim/link.h"
#include "tests/sim/world.h"

/* An access that a peer has begun. It is on the owner's rail, because it may outlast the link. */
struct access {
    struct ppi_list node;
    const struct sim_link *origin; /* The end of the link at the rank that copies. */
    uint64_t target;               /* The address at the owner. */
    bool has_outlasted_link;
};

struct mapping {
    struct ppi_list node; /* On its link's list while it is mapped. */
    void *data;
    size_t size;
};

/* Whether the rank has died in a way that ends its copies. A rank that has only vanished from the
 * job is still a process, and finishes the access that it has begun. */
static bool has_exited(const struct network *network, int rank)
{
    return network->is_dead[rank] && !network->has_vanished[rank];
}

static bool has_either_exited(const struct sim_link *link)
{
    const struct sim_rail *rail = sim_rail_of(link->link.rail);
    return has_exited(rail->network, rail->rank) || has_exited(rail->network, link->far_rank);
}

/* Sometimes stops this rank for a while. Returns false if its access must go no further. */
static bool survives_stop(const struct sim_link *link)
{
    const struct sim_rail *rail = sim_rail_of(link->link.rail);
    const struct network *network = rail->network;
    if (!world_may_stop())
        return !has_either_exited(link);
    /* Only a copy that the owner must wait for is worth a death. */
    const bool is_fatal =
        link->shm.access && network->dies_in_copy && network->dies_in_copy(rail->rank);
    if (!is_fatal && !world_chance(network->stops))
        return !has_either_exited(link);
    const bool was_dead = network->is_dead[rail->rank];
    /* All fibers share one thread, so put aside what belongs to this rank's thread. */
    pp_port *const running = ppi_running_lane;
    const struct ppi_error error = *ppi_thread_error();
    ppi_running_lane = NULL;
    world_stop(is_fatal
                   ? 3 * PPI_SECOND
                   : world_random(world_chance(300) ? PPI_SECOND : 100 * network->max_delay + 1));
    ppi_running_lane = running;
    *ppi_thread_error() = error;
    shm_counts[SHM_STOP_IN_COPY]++;
    shm_counts[SHM_DEATH_IN_COPY] += !was_dead && has_exited(network, rail->rank);
    return !has_either_exited(link);
}

/* ---- The rank that copies ---- */

static bool begin_access(struct sim_link *link, uint64_t target)
{
    world_check(!link->shm.access);
    if (link->is_cut)
        return false;
    link->shm.access = sim_allocate(sizeof *link->shm.access);
    *link->shm.access = (struct access){.origin = link, .target = target};
    ppi_list_append(&sim_rail_of(link->other->link.rail)->accesses, &link->shm.access->node);
    link->shm.accesses_begun++;
    return true;
}

static void leave(struct ppi_link *base)
{
    struct sim_link *link = sim_link_of(base);
    world_check(link->shm.access);
    ppi_list_remove(&link->shm.access->node);
    free(link->shm.access);
    link->shm.access = NULL;
}

/* The core itself copies to a mapping, so the stop comes here, just after the check for a fence. */
static bool enter(struct ppi_link *base, uint32_t fences, uint64_t target)
{
    struct sim_link *link = sim_link_of(base);
    if (!link->is_cut && link->other->shm.fences != fences) {
        shm_counts[SHM_FENCED_OUT]++;
        return false;
    }
    if (!begin_access(link, target))
        return false;
    shm_counts[SHM_ENTER]++;
    if (survives_stop(link))
        return true;
    leave(base);
    return false;
}

/* Once the system has denied cross-memory attach on a link, it always does. */
static bool may_copy(struct sim_link *link)
{
    link->shm.may_copy &= !world_chance(sim_network_of(link)->denials);
    return link->shm.may_copy;
}

static bool copy(struct ppi_link *base, const struct ppi_transfer *transfer, bool is_write)
{
    struct sim_link *link = sim_link_of(base);
    world_check(link->shm.access);
    shm_counts[may_copy(link) ? SHM_COPY : SHM_COPY_DENIED]++;
    if (!link->shm.may_copy)
        return false;
    uint8_t *const theirs = (uint8_t *)(uintptr_t)transfer->address;
    uint8_t *const to = is_write ? theirs : transfer->local;
    const uint8_t *const from = is_write ? transfer->local : theirs;
    const size_t half = transfer->size / 2;
    memcpy(to, from, half);
    if (!survives_stop(link))
        return false;
    memcpy(to + half, from + half, transfer->size - half);
    return true;
}

bool shm_write_directly(struct sim_link *link, const struct ppi_transfer *transfer)
{
    const struct sim_rail *theirs = sim_rail_of(link->other->link.rail);
    uint8_t *to = sim_registered_memory(theirs, transfer, PP_WRITE);
    if (!may_copy(link) || !begin_access(link, (uintptr_t)to))
        return false;
    memcpy(to, transfer->local, transfer->size / 2);
    const bool goes_on = survives_stop(link);
    if (goes_on)
        memcpy(sim_registered_memory(theirs, transfer, PP_WRITE), transfer->local, transfer->size);
    leave(&link->link);
    shm_counts[SHM_DIRECT_WRITE] += goes_on;
    return goes_on;
}

/* A peer that closes the link does not wait for a read, which then fails. */
bool shm_read_directly(struct sim_link *link, const struct ppi_transfer *transfer)
{
    memset(transfer->local, 0xdd, transfer->size);
    if (!may_copy(link)) {
        shm_counts[SHM_READ_DENIED]++;
        return false;
    }
    if (link->is_cut || !survives_stop(link) || link->is_cut)
        return false;
    memcpy(transfer->local, (const void *)(uintptr_t)transfer->address, transfer->size);
    shm_counts[SHM_READ]++;
    return true;
}

static void *map(struct ppi_link *base, uint64_t offset, size_t size, void **handle)
{
    struct sim_link *link = sim_link_of(base);
    world_check(link->shm.their_file >= 0);
    if (heap_refuses() || world_chance(100))
        return NULL;
    const size_t skipped = offset % (size_t)sysconf(_SC_PAGESIZE);
    struct mapping *mapping = *handle = sim_allocate(sizeof *mapping);
    mapping->size = skipped + size;
    mapping->data = mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED,
                         link->shm.their_file, (off_t)(offset - skipped));
    world_check(mapping->data != MAP_FAILED);
    ppi_list_append(&link->shm.mappings, &mapping->node);
    shm_counts[SHM_MAP]++;
    return (uint8_t *)mapping->data + skipped;
}

static void unmap_pages(struct mapping *mapping)
{
    if (ppi_is_listed(&mapping->node))
        munmap(mapping->data, mapping->size);
    ppi_list_remove(&mapping->node);
}

static void unmap(void *handle)
{
    unmap_pages(handle);
    free(handle);
}

/* ---- The rank that owns the memory ---- */

static bool share(struct ppi_link *base, int fd)
{
    const struct sim_link *link = sim_link_of(base);
    if (link->is_cut || world_chance(50))
        return false;
    if (link->other->shm.their_file < 0)
        link->other->shm.their_file = dup(fd);
    return link->other->shm.their_file >= 0;
}

static bool is_in_buffer(const struct access *access, const void *data, size_t size)
{
    return access->target - (uintptr_t)data < size && !has_either_exited(access->origin);
}

static uint32_t fence(struct ppi_link *base)
{
    struct sim_link *link = sim_link_of(base);
    shm_counts[SHM_FENCE]++;
    link->shm.fences++;
    return link->other ? link->other->shm.accesses_begun : 0;
}

static bool has_left(struct ppi_link *base, uint32_t mark, const void *data, size_t size)
{
    const struct sim_link *other = sim_link_of(base)->other;
    const bool is_inside = other && other->shm.access && other->shm.accesses_begun == mark &&
                           is_in_buffer(other->shm.access, data, size);
    shm_counts[SHM_FENCE_WAIT] += is_inside;
    return !is_inside;
}

void shm_revoke_access(struct sim_link *link)
{
    world_check(!link->shm.access);
    if (link->other && link->other->shm.access)
        link->other->shm.access->has_outlasted_link = true;
    PPI_EACH (struct mapping, mapping, &link->shm.mappings)
        unmap_pages(mapping);
    if (link->shm.their_file >= 0)
        close(link->shm.their_file);
}

static bool has_late_access(const struct sim_rail *rail, const void *data, size_t size)
{
    PPI_EACH (struct access, access, &rail->accesses)
        if (access->has_outlasted_link && is_in_buffer(access, data, size))
            return true;
    return false;
}

static bool is_copying(struct ppi_rail *rail, const void *data, size_t size)
{
    const bool is_inside = has_late_access(sim_rail_of(rail), data, size);
    shm_counts[SHM_CLOSE_WAIT] += is_inside;
    return is_inside;
}

static uint64_t copies_end_at(void *rail)
{
    return has_late_access(rail, NULL, SIZE_MAX) ? PPI_NEVER : 0;
}

static void await_copies(struct ppi_rail *base)
{
    struct sim_rail *rail = sim_rail_of(base);
    if (is_copying(base, NULL, SIZE_MAX))
        world_wait(copies_end_at, rail);
    /* The rail may be freed next, before a rank that died in a copy has come back to leave. */
    PPI_EACH (struct access, access, &rail->accesses)
        if (access->has_outlasted_link)
            ppi_list_remove(&access->node);
}

const struct ppi_local_memory_ops shm_local_memory_ops = {
    .share = share,
    .map = map,
    .unmap = unmap,
    .enter = enter,
    .leave = leave,
    .copy = copy,
    .fence = fence,
    .has_left = has_left,
    .is_copying = is_copying,
    .await_copies = await_copies,
};
