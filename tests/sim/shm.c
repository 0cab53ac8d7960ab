/* The links of the simulated shm rail. A link is a pair of bounded rings, whose entries the peer
 * can see at once. It loses nothing, and ends only when the peer closes it or dies. */
#include "tests/sim/shm.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "tests/sim/link.h"
#include "tests/sim/world.h"
#include "tests/test.h"

enum { PIECE_SIZE = 5000, LARGEST_ENTRY = PPI_FRAME_SIZE + PIECE_SIZE };

uint64_t shm_counts[SHM_EVENTS];

void shm_check_coverage(unsigned events)
{
    for (int event = 0; event < SHM_EVENTS; event++)
        if (events >> event & 1 && shm_counts[event] == 0)
            fail_msg("no seed has met event %d of enum shm_event", event);
}

/* ---- Making and closing links ---- */

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)address;
    return rank != sim_rail_of(rail)->rank && sim_rail_of(rail)->network->is_local[rank];
}

static struct sim_link *create(struct sim_rail *rail, const struct ppi_hello *hello, int far_rank)
{
    struct sim_link *link = sim_link_create(rail, hello);
    link->far_rank = far_rank;
    link->link.can_read = link->shm.may_copy = world_chance(850);
    link->shm.their_file = -1;
    ppi_list_init(&link->shm.mappings);
    return link;
}

static pp_status connect_link(struct ppi_rail *base, const void *address,
                              const struct ppi_hello *hello, const void *key,
                              struct ppi_link **made, struct ppi_error *error)
{
    (void)key;
    (void)address;
    struct sim_rail *rail = sim_rail_of(base);
    const struct network *network = rail->network;
    struct sim_rail *target = network->rails[hello->target][rail->lane][SIM_SHM];
    if (heap_refuses())
        return ppi_out_of_memory_with(error, "a link");
    if (!target || network->is_dead[hello->source] || network->is_dead[hello->target])
        return ppi_fail_with(error, PP_ERR_PEER_LOST, "its process has ended");
    struct sim_link *link = create(rail, hello, target->rank);
    link->is_known = true;
    link->other = create(target, hello, rail->rank);
    link->other->other = link;
    link->other->requested_at = sim_later(network);
    *made = &link->link;
    return PP_OK;
}

/* The connecting end comes up first, and may write to the ring before the other end is up. */
static void bring_up_other_end(struct ppi_link *base)
{
    const struct sim_link *link = sim_link_of(base);
    if (!link->is_cut && !link->other->shm.is_up)
        link->other->up_at = sim_later(sim_network_of(link));
}

static void close_link(struct ppi_link *closed)
{
    struct sim_link *link = sim_link_of(closed);
    shm_revoke_access(link);
    sim_close(closed);
}

void shm_kill(struct sim_rail *rail, bool keeps_running)
{
    PPI_EACH (struct sim_link, link, &rail->links) {
        if (!link->other)
            continue;
        const bool was_cut = link->is_cut;
        sim_cut(link);
        if (keeps_running && !was_cut)
            link->down_at = link->other->down_at = PPI_NEVER;
    }
}

/* A link's end is reported only once its ring has been read. */
static uint64_t time_of_end(const struct sim_link *link)
{
    return link->is_known && link->up_at == PPI_NEVER &&
                   (!link->shm.is_up || ppi_list_is_empty(&link->arriving))
               ? link->down_at
               : PPI_NEVER;
}

static bool next_change(struct ppi_rail *rail, struct ppi_change *change)
{
    PPI_EACH (struct sim_link, link, &sim_rail_of(rail)->links) {
        change->link = &link->link;
        change->hello = link->hello;
        if (sim_is_due(&link->requested_at)) {
            change->kind = PPI_LINK_REQUESTED;
            link->is_known = true;
        } else if (sim_is_due(&link->up_at)) {
            change->kind = PPI_LINK_UP;
            link->shm.is_up = true;
            bring_up_other_end(&link->link);
        } else if (time_of_end(link) <= world_now()) {
            change->kind = link->shm.is_up ? PPI_LINK_GONE : link->ending;
            ppi_error_set(&change->reason, "its end of the simulated shm link is closed");
        } else {
            continue;
        }
        return true;
    }
    return false;
}

/* ---- Sending ---- */

static bool has_room(const struct sim_link *link, size_t size)
{
    return link->shm.ring_bytes + size <= sim_network_of(link)->ring_size;
}

/* Appends a FRAME or a WRITE to the ring, with a copy of its bytes. Nobody reads the ring of a link
 * that is cut, so that ring just fills up. */
static bool write_entry(struct sim_link *link, struct packet entry)
{
    world_check(link->shm.is_up && entry.transfer.size <= LARGEST_ENTRY);
    if (!has_room(link, entry.transfer.size)) {
        link->shm.is_full = true;
        shm_counts[SHM_FULL_RING]++;
        return false;
    }
    link->shm.ring_bytes += entry.transfer.size;
    if (!link->is_cut) {
        struct packet *packet = sim_allocate(sizeof *packet);
        *packet = entry;
        sim_take_copy(packet);
        ppi_list_append(&link->other->arriving, &packet->node);
    }
    link->link.slot = has_room(link, PPI_SLOT_SIZE) && world_chance(900) ? link->shm.slot : NULL;
    return true;
}

static bool write_frame(struct ppi_link *link, const void *front, size_t front_size, pp_chunk back)
{
    const struct ppi_transfer whole = {.local = (void *)front, .size = front_size + back.size};
    return write_entry(sim_link_of(link),
                       (struct packet){.kind = FRAME, .transfer = whole, .back = back});
}

static enum ppi_outcome send_frame(struct ppi_link *link, const void *frame, size_t size,
                                   struct ppi_operation *operation)
{
    (void)operation;
    return write_frame(link, frame, size, (pp_chunk){0}) ? PPI_COPIED : PPI_NO_ROOM;
}

static bool send_parts(struct ppi_link *link, const void *front, size_t front_size,
                       const void *back, size_t back_size)
{
    shm_counts[SHM_PARTS_SEND]++;
    return write_frame(link, front, front_size, (pp_chunk){back, back_size});
}

static void send_slot(struct ppi_link *link, size_t size)
{
    shm_counts[SHM_SLOT_SEND]++;
    world_check(link->slot && size <= PPI_SLOT_SIZE);
    world_check(write_frame(link, link->slot, size, (pp_chunk){0}));
}

/* ---- Rendezvous ---- */

/* The copy waits for the next poll. */
static enum ppi_outcome post(struct ppi_link *link, enum packet_kind kind,
                             const struct ppi_transfer *transfer, struct ppi_operation *operation)
{
    struct sim_rail *rail = sim_rail_of(link->rail);
    world_check(sim_link_of(link)->shm.is_up && operation);
    if (world_chance(rail->network->no_rooms)) {
        rail->had_no_room = true;
        return PPI_NO_ROOM;
    }
    struct packet *packet = sim_allocate(sizeof *packet);
    *packet = (struct packet){.kind = kind, .transfer = *transfer, .operation = operation};
    ppi_list_append(&sim_link_of(link)->leaving, &packet->node);
    return PPI_POSTED;
}

static enum ppi_outcome post_write(struct ppi_link *link, const struct ppi_transfer *transfer,
                                   struct ppi_operation *operation)
{
    world_check(transfer->tag != 0 && transfer->tag <= UINT32_MAX);
    return post(link, WRITE, transfer, operation);
}

static enum ppi_outcome post_read(struct ppi_link *link, const struct ppi_transfer *transfer,
                                  struct ppi_operation *operation)
{
    world_check(link->can_read);
    return post(link, READ, transfer, operation);
}

static bool prefers_write(const struct ppi_link *link)
{
    shm_counts[SHM_WRITE_PREFERRED] += sim_link_of(link)->shm.wants_ring;
    return sim_link_of(link)->shm.wants_ring;
}

static void note_fetch(struct ppi_link *link, const struct ppi_fetch_time *fetch, uint64_t now)
{
    world_check(fetch->began <= now && fetch->bytes > 0);
    sim_link_of(link)->shm.wants_ring = world_chance(300);
}

/* Copies directly if it can, and otherwise through the ring. The last entry carries the tag.
 * Returns false if the ring fills up, and `left` is then the part that remains. */
static bool run_write(struct sim_link *link, struct ppi_transfer *left)
{
    if (left->size > 0 && !link->is_cut && !link->other->shm.wants_ring &&
        shm_write_directly(link, left))
        left->size = 0;
    do {
        struct packet entry = {.kind = WRITE, .transfer = *left};
        if (left->size > PIECE_SIZE) {
            entry.transfer.size = PIECE_SIZE;
            entry.transfer.tag = 0;
        }
        if (!write_entry(link, entry))
            return false;
        shm_counts[SHM_RING_WRITE] += entry.transfer.size > 0;
        left->local = (uint8_t *)left->local + entry.transfer.size;
        left->address += entry.transfer.size;
        left->size -= entry.transfer.size;
    } while (left->size > 0);
    return true;
}

/* Runs the link's first transfer, and returns how many events it stored. */
static int run_transfer(struct sim_link *link, struct ppi_event *event)
{
    struct packet *packet = ppi_list_first(&link->leaving);
    if (!packet)
        return 0;
    *event = (struct ppi_event){PPI_EVENT_DONE, .operation = packet->operation};
    if (packet->kind == READ) {
        link->link.can_read = link->link.can_read && shm_read_directly(link, &packet->transfer);
        event->kind = link->link.can_read ? PPI_EVENT_DONE : PPI_EVENT_FAILED;
    } else if (!run_write(link, &packet->transfer)) {
        link->shm.write_awaits_room = true;
        return 0;
    }
    link->shm.write_awaits_room = false;
    free(ppi_list_pop(&link->leaving));
    return 1;
}

/* ---- Progress ---- */

/* Reads one entry of the ring, and returns how many events it stored. */
static int read_entry(struct sim_link *link, struct packet *entry, struct ppi_event *event)
{
    struct sim_rail *rail = sim_rail_of(link->link.rail);
    const struct ppi_transfer *transfer = &entry->transfer;
    if (link->other)
        link->other->shm.ring_bytes -= transfer->size;
    ppi_list_append(&rail->delivered, &entry->node);
    if (entry->kind == FRAME) {
        *event =
            (struct ppi_event){PPI_EVENT_FRAME, (uint32_t)transfer->size, .frame = entry->copy};
        return 1;
    }
    if (transfer->size > 0)
        memcpy(sim_registered_memory(rail, transfer, PP_WRITE), entry->copy, transfer->size);
    *event = (struct ppi_event){PPI_EVENT_LANDED, .tag = transfer->tag};
    return transfer->tag != 0;
}

static int poll_rail(struct ppi_rail *base, struct ppi_event *events, int most)
{
    struct sim_rail *rail = sim_rail_of(base);
    int count = 0;
    PPI_EACH (struct sim_link, link, &rail->links) {
        if (count < most)
            count += run_transfer(link, &events[count]);
        for (struct packet *entry;
             link->shm.is_up && count < most && (entry = ppi_list_pop(&link->arriving));)
            count += read_entry(link, entry, &events[count]);
    }
    count += sim_report_failures(rail, events + count, most - count);
    if (count == 0)
        sim_release(base);
    return count;
}

static bool has_new_room(const struct sim_link *link)
{
    return link->shm.is_full && has_room(link, LARGEST_ENTRY);
}

static bool has_work(const struct sim_link *link)
{
    return (link->shm.is_up && !ppi_list_is_empty(&link->arriving)) || has_new_room(link) ||
           (!ppi_list_is_empty(&link->leaving) &&
            !(link->shm.write_awaits_room && link->shm.is_full));
}

uint64_t shm_next_time(const struct sim_rail *rail)
{
    uint64_t time = PPI_NEVER;
    PPI_EACH (struct sim_link, link, &rail->links) {
        time = ppi_min(time, ppi_min(link->requested_at, link->up_at));
        time = ppi_min(time, has_work(link) ? 0 : time_of_end(link));
    }
    return time;
}

static bool arm(struct ppi_rail *rail)
{
    bool may_sleep = sim_arm(rail);
    PPI_EACH (struct sim_link, link, &sim_rail_of(rail)->links) {
        may_sleep &= !has_work(link);
        link->shm.is_full &= !has_new_room(link);
    }
    return may_sleep;
}

static void destroy(struct ppi_rail *rail)
{
    shm_local_memory_ops.await_copies(rail);
    sim_destroy(rail);
}

static const struct ppi_rail_ops ops = {
    .reaches = reaches,
    .connect = connect_link,
    .accept = bring_up_other_end,
    .close = close_link,
    .next_change = next_change,
    .send = send_frame,
    .send_parts = send_parts,
    .send_slot = send_slot,
    .register_memory = sim_register,
    .deregister_memory = sim_deregister,
    .write = post_write,
    .read = post_read,
    .prefers_write = prefers_write,
    .note_fetch = note_fetch,
    .poll = poll_rail,
    .release = sim_release,
    .arm = arm,
    .destroy = destroy,
};

struct ppi_rail *shm_open_rail(struct network *network, int rank, int lane)
{
    /* The sizes are small, so that short parcels take every path. */
    const struct ppi_rail rail = {
        .ops = &ops,
        .provider = "sim-shm",
        .piece_size = PIECE_SIZE,
        .caps = {.lossless = true, .write = true, .read = true, .fetch_tuning = true},
        .rendezvous_threshold = 16 * PPI_KIB,
        .min_stripe = 2 * PPI_KIB,
        .max_stripe = 12 * PPI_KIB,
        .tag_bits = 32,
        .local_memory = &shm_local_memory_ops,
    };
    return sim_rail_create(network, rank, lane, SIM_SHM, &rail);
}
