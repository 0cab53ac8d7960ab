/* Makes, cuts and closes simulated network links. Each end learns of each change after its own
 * delay. */
#include "tests/sim/link.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "tests/sim/world.h"

uint64_t sim_later(const struct network *network)
{
    /* Sometimes the delay is much longer, so that one link overtakes another. */
    return world_now() + network->latency +
           world_random(network->max_delay * (world_chance(20) ? 30 : 1) + 1);
}

struct sim_link *sim_link_create(struct sim_rail *rail, const struct ppi_hello *hello)
{
    struct sim_link *link = sim_allocate(sizeof *link);
    link->link = (struct ppi_link){
        .rail = &rail->rail, .can_read = rail->network->can_read, .destination = "the simulator"};
    link->hello = *hello;
    /* Some links are always slow, so that all their packets are overtaken. */
    link->lag = world_chance(200) ? world_random(10 * rail->network->max_delay + 1) : 0;
    link->ending = PPI_LINK_DOWN;
    link->requested_at = link->up_at = link->down_at = PPI_NEVER;
    ppi_list_init(&link->leaving);
    ppi_list_init(&link->arriving);
    ppi_list_init(&link->unanswered);
    ppi_list_append(&rail->links, &link->node);
    return link;
}

static bool is_blocked(const struct network *network, int from, int from_index, int to,
                       int to_index)
{
    return from != to &&
           (network->blocked_out[from] >> from_index | network->blocked_in[to] >> to_index) & 1;
}

static bool is_inbound_blocked(const struct sim_link *link)
{
    const struct sim_rail *rail = sim_rail_of(link->link.rail);
    return is_blocked(rail->network, link->far_rank, link->far_index, rail->rank, rail->index);
}

bool sim_can_receive(const struct sim_link *link)
{
    const struct packet *first = ppi_list_first(&link->arriving);
    return first && (first->is_at_host || !is_inbound_blocked(link));
}

/* Acknowledgements travel in the other direction, so blocking one direction stops both. */
static bool is_silent(const struct sim_link *link)
{
    const struct sim_rail *rail = sim_rail_of(link->link.rail);
    return is_inbound_blocked(link) ||
           is_blocked(rail->network, rail->rank, rail->index, link->far_rank, link->far_index);
}

/* A connection request arrives only after a handshake, which needs both directions. */
static bool are_changes_blocked(const struct sim_link *link)
{
    return link->is_known ? is_inbound_blocked(link) : is_silent(link);
}

static void cut_end(struct sim_link *link)
{
    if (link && !link->is_cut) {
        link->is_cut = true;
        link->down_at = sim_later(sim_network_of(link));
    }
}

/* Packets in flight may still arrive, until the receiver closes its end. */
void sim_cut(struct sim_link *link)
{
    cut_end(link);
    cut_end(link->other);
}

void network_cut_rail(struct network *network, int rank, int lane, int index)
{
    PPI_EACH (struct sim_link, link, &network->rails[rank][lane][index]->links) {
        sim_cut(link);
        sim_free_packets(&link->arriving);
        if (link->other)
            sim_free_packets(&link->other->arriving);
    }
}

static void sever(struct sim_link *link, bool is_silent, bool is_reset)
{
    const bool was_cut = link->is_cut;
    cut_end(link);
    if (is_silent && !was_cut)
        link->down_at = PPI_NEVER;
    link->ending = is_reset ? PPI_LINK_DOWN : PPI_LINK_GONE;
    if (world_chance(300))
        sim_free_packets(&link->arriving);
}

void network_kill(struct network *network, int rank)
{
    network->is_dead[rank] = true;
    const bool is_silent = network->has_vanished[rank] =
        world_chance(network->is_local[rank] ? 500 : 300);
    const bool is_reset = world_chance(500);
    for (int lane = 0; lane < SIM_LANES; lane++)
        if (network->rails[rank][lane][SIM_SHM])
            shm_kill(network->rails[rank][lane][SIM_SHM], is_silent);
    for (int i = 0; i < SIM_LANES * SIM_RAILS; i++) {
        const struct sim_rail *rail = network->rails[rank][i / SIM_RAILS][i % SIM_RAILS];
        if (!rail)
            continue;
        PPI_EACH (struct sim_link, link, &rail->links) {
            if (!link->other || link->far_rank == rank)
                continue;
            sever(link, is_silent, is_reset);
            sever(link->other, is_silent, is_reset);
        }
    }
}

void network_split(struct network *network, unsigned apart)
{
    for (int rank = 0; apart >> rank; rank++)
        network->is_apart[rank] = apart >> rank & 1;
    for (int rank = 0; apart >> rank; rank++)
        for (int i = 0; network->is_apart[rank] && i < SIM_LANES * SIM_RAILS; i++) {
            const struct sim_rail *rail = network->rails[rank][i / SIM_RAILS][i % SIM_RAILS];
            if (!rail)
                continue;
            PPI_EACH (struct sim_link, link, &rail->links)
                if (link->other && !network->is_apart[link->far_rank]) {
                    sever(link, true, false);
                    sever(link->other, true, false);
                }
        }
}

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)rail, (void)rank, (void)address;
    return true;
}

static pp_status connect_link(struct ppi_rail *base, const void *address,
                              const struct ppi_hello *hello, const void *key,
                              struct ppi_link **made, struct ppi_error *error)
{
    struct sim_rail *rail = sim_rail_of(base);
    const uint8_t *bytes = address, index = bytes[0];
    const int near = rail->rank, far = base->is_service ? bytes[1] : (int)hello->target;
    struct sim_rail *target = rail->network->rails[far][hello->lane][index];
    if (target && key && *(const uint8_t *)key != target->key)
        target = NULL;
    if (heap_refuses())
        return ppi_out_of_memory_with(error, "a link");
    struct sim_link *link = sim_link_create(rail, hello);
    link->is_known = true;
    link->far_rank = far;
    link->far_index = index;
    *made = &link->link;
    if (target != rail && rail->network->dead_rails & (1U << index | 1U << rail->index))
        return PP_OK;
    const struct network *network = rail->network;
    const bool is_other = near != far;
    if (is_other && (network->has_vanished[near] || network->has_vanished[far] ||
                     network->is_apart[near] != network->is_apart[far]))
        return PP_OK;
    if (!target || (is_other && (network->is_dead[near] || network->is_dead[far]))) {
        link->ending = PPI_LINK_GONE;
        cut_end(link);
    } else if (target == rail) {
        link->other = link;
        link->up_at = world_now();
    } else {
        link->other = sim_link_create(target, hello);
        link->other->other = link;
        link->other->far_rank = rail->rank;
        link->other->far_index = rail->index;
        link->other->requested_at = sim_later(rail->network);
    }
    if (world_chance(5 * rail->network->cuts))
        sim_cut(link);
    return PP_OK;
}

static bool host_has_answered(const struct ppi_link *link)
{
    return sim_link_of(link)->other != NULL && !is_silent(sim_link_of(link));
}

static enum ppi_link_status link_status(struct ppi_link *base, uint64_t *moved)
{
    const struct sim_link *link = sim_link_of(base);
    if (sim_network_of(link)->lacks_link_status)
        return PPI_STATUS_UNKNOWN;
    if (is_silent(link) || link->is_cut)
        return PPI_SOME_UNACKED;
    *moved = link->packets_left;
    if (!ppi_list_is_empty(&link->leaving))
        return PPI_SOME_UNACKED;
    /* The peer's host has received every packet, so a later outage cannot delay them. */
    PPI_EACH (struct packet, packet, &link->other->arriving) {
        if (packet->time > world_now())
            return PPI_SOME_UNACKED;
        packet->is_at_host = true;
    }
    return ppi_list_is_empty(&link->unanswered) ? PPI_ALL_ACKED : PPI_RECEIVER_FULL;
}

static void accept_link(struct ppi_link *accepted)
{
    struct sim_link *link = sim_link_of(accepted);
    link->up_at = world_now();
    if (link->other && !link->is_cut)
        link->other->up_at = sim_later(sim_network_of(link));
}

void sim_free_packets(struct ppi_list *packets)
{
    for (struct packet *packet; (packet = ppi_list_pop(packets));) {
        free(packet->copy);
        free(packet);
    }
}

void sim_close(struct ppi_link *closed)
{
    struct sim_link *link = sim_link_of(closed);
    if (link->other && !link->link.route && !link->is_cut)
        link->other->ending = PPI_LINK_DECLINED;
    sim_cut(link);
    if (link->other)
        link->other->other = NULL;
    ppi_list_splice(&sim_rail_of(closed->rail)->failed, &link->leaving);
    ppi_list_splice(&sim_rail_of(closed->rail)->failed, &link->unanswered);
    sim_free_packets(&link->arriving);
    ppi_list_remove(&link->node);
    free(link);
}

bool sim_is_due(uint64_t *time)
{
    if (*time > world_now())
        return false;
    *time = PPI_NEVER;
    return true;
}

static bool next_change(struct ppi_rail *rail, struct ppi_change *change)
{
    PPI_EACH (struct sim_link, link, &sim_rail_of(rail)->links) {
        if (are_changes_blocked(link))
            continue;
        *change = (struct ppi_change){.link = &link->link, .hello = link->hello};
        if (sim_is_due(&link->requested_at)) {
            change->kind = PPI_LINK_REQUESTED;
            link->is_known = true;
            return true;
        }
        if (link->is_known && sim_is_due(&link->down_at)) {
            change->kind = link->ending;
            ppi_error_set(&change->reason, "the simulator cut the link");
            return true;
        }
        if (link->is_known && sim_is_due(&link->up_at)) {
            change->kind = PPI_LINK_UP;
            return true;
        }
    }
    return false;
}

static uint64_t time_of_first(const struct ppi_list *packets)
{
    const struct packet *first = ppi_list_first(packets);
    return first ? first->time : PPI_NEVER;
}

uint64_t network_next_time(const struct ppi_rail *rail)
{
    if (rail->local_memory)
        return shm_next_time(sim_rail_of(rail));
    uint64_t time = PPI_NEVER;
    PPI_EACH (struct sim_link, link, &sim_rail_of(rail)->links) {
        if (link->is_known)
            time = ppi_min(time, time_of_first(&link->leaving));
        if (link->is_known && sim_can_receive(link))
            time = ppi_min(time, time_of_first(&link->arriving));
        if (are_changes_blocked(link))
            continue;
        time = ppi_min(time, link->requested_at);
        if (link->is_known)
            time = ppi_min(time, ppi_min(link->up_at, link->down_at));
    }
    return time;
}

bool sim_arm(struct ppi_rail *base)
{
    struct sim_rail *rail = sim_rail_of(base);
    bool had_no_room = rail->had_no_room;
    rail->had_no_room = false;
    return !had_no_room && ppi_list_is_empty(&rail->failed) && ppi_list_is_empty(&rail->landed);
}

void sim_destroy(struct ppi_rail *base)
{
    struct sim_rail *rail = sim_rail_of(base);
    PPI_EACH (struct sim_link, link, &rail->links) {
        world_check(!link->is_known);
        base->ops->close(&link->link);
    }
    world_check(ppi_list_is_empty(&rail->registrations));
    PPI_EACH (struct packet, packet, &rail->failed)
        world_check(!packet->operation);
    sim_free_packets(&rail->failed);
    sim_free_packets(&rail->landed);
    rail->network->rails[rail->rank][rail->lane][rail->index] = NULL;
    free(rail);
}

static bool prefers_write(const struct ppi_link *link)
{
    (void)link;
    return world_chance(200);
}

static void note_fetch(struct ppi_link *link, const struct ppi_fetch_time *fetch, uint64_t now)
{
    (void)link;
    world_check(fetch->began <= now);
}

static const struct ppi_rail_ops ops = {
    .reaches = reaches,
    .connect = connect_link,
    .host_has_answered = host_has_answered,
    .link_status = link_status,
    .accept = accept_link,
    .close = sim_close,
    .next_change = next_change,
    .send = sim_send,
    .post_parts = sim_post_parts,
    .register_memory = sim_register,
    .deregister_memory = sim_deregister,
    .write = sim_write,
    .read = sim_read,
    .prefers_write = prefers_write,
    .note_fetch = note_fetch,
    .read_registered = sim_read_registered,
    .poll = sim_poll,
    .release = sim_release,
    .arm = sim_arm,
    .destroy = sim_destroy,
};

void network_shape_at_random(struct network *network, int ranks)
{
    static const unsigned cuts[] = {0, 2, 10, 40};
    network->max_delay = PPI_MICROSECOND << world_random(10);
    world_wake_late(network->max_delay * 4 >> world_random(5));
    network->cuts = cuts[world_random(4)];
    network->no_rooms = world_chance(500) ? 100 : 0;
    network->can_read = world_chance(500);
    network->tag_bits = world_chance(150) ? 0 : 32U << world_random(2);
    network->links = (uint8_t)(1 + world_random(3));
    network->most_nics = (uint8_t)world_random(3);
    network->dead_rails = world_chance(250) ? 1U << world_random(2) : 0;
    const unsigned fewest = network->dead_rails ? 2 : 1;
    for (int i = 0; i < ranks; i++)
        network->rail_counts[i] = (int)(fewest + world_random(SIM_RAILS + 1 - fewest));

    const unsigned local_share = world_chance(400) ? 800 : 0;
    for (int i = 0; i < ranks; i++)
        network->is_local[i] = world_chance(local_share);
    network->ring_size = (size_t)(10 * PPI_KIB) << world_random(4);
    network->denials = world_chance(500) ? 60 : 0;
    network->stops = world_chance(800) ? 10U << world_random(5) : 0;
}

struct ppi_rail *network_open_rail(struct network *network, int rank, int lane, int index)
{
    /* The sizes are small, so that short parcels take every path. */
    const struct ppi_rail rail = {
        .ops = &ops,
        .provider = "sim",
        .piece_size = 5000,
        .rendezvous_threshold = 16 * PPI_KIB,
        .min_stripe = PPI_KIB,
        .max_stripe = 4 * PPI_KIB,
        .caps = {.zero_copy_send = true,
                 .write = true,
                 .read = true,
                 .fetch_tuning = true,
                 .rma_put = network->tag_bits > 0,
                 .rma_get = network->tag_bits > 0 && network->can_read,
                 .acks_early = network->tag_bits == 32 && network->can_read, /* As on verbs. */
                 .connect_status = true,
                 .link_status = true},
        .tag_bits = network->tag_bits > 0 ? network->tag_bits : 32,
        .inject_size = 32,
        .flush_target = {.key = SIM_FLUSH_KEY},
    };
    return sim_rail_create(network, rank, lane, index, &rail);
}

struct ppi_rail *sim_rail_create(struct network *network, int rank, int lane, int index,
                                 const struct ppi_rail *properties)
{
    struct sim_rail *rail = sim_allocate(sizeof *rail);
    rail->rail = *properties;
    rail->network = network;
    rail->rank = rank;
    rail->lane = lane;
    rail->index = index;
    ppi_list_init(&rail->links);
    ppi_list_init(&rail->accesses);
    ppi_list_init(&rail->registrations);
    ppi_list_init(&rail->failed);
    ppi_list_init(&rail->landed);
    ppi_list_init(&rail->delivered);
    network->rails[rank][lane][index] = rail;
    return &rail->rail;
}
