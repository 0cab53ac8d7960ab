/* Builds the job, and runs each rank as bootstrap/monitor.c does. */
#include "tests/sim_membership/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim_membership/network.h"

#define KERNEL_TICK (50 * PPI_MILLISECOND)

/* A rank that asks to run this often with no time passing is spinning. */
enum { MAX_ROUNDS_AT_ONCE = 1000 };

struct world world;

/* The generator is a 64-bit linear congruential one, of which only the high bits are used. */
uint64_t random_below(uint64_t limit)
{
    world.random_state = world.random_state * 6364136223846793005U + 1442695040888963407U;
    return (world.random_state >> 24) % limit;
}

void world_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("seed %" PRIu64 ": ", world.seed);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\nTo watch it, run this program with SIM_TRACE=1 and that seed.\n");
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

void world_trace(const char *format, ...)
{
    if (!getenv("SIM_TRACE"))
        return;
    va_list arguments;
    va_start(arguments, format);
    printf("%9.3f ", (double)world.now / PPI_SECOND);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
}

/* Ranks reach the root in any order, so their positions in the tree are shuffled. */
static void make_contacts(void)
{
    static struct ppi_boot_contact contacts[MAX_RANKS];
    EACH_RANK (rank) {
        const uint32_t number = (uint32_t)rank->number, other = (uint32_t)random_below(number + 1);
        contacts[number] = (struct ppi_boot_contact){number, number, .port = 1, .address_count = 1};
        contacts[number].addresses[0] =
            (struct ppi_ip){{[10] = 0xff, 0xff, 10, 0, 0, (uint8_t)(1 + rank->host)}};
        contacts[number].position = contacts[other].position;
        contacts[other].position = number;
    }
    if (ppi_contact_table_make(&world.contacts, contacts, (size_t)world.size) != PP_OK)
        world_fail("%s", pp_last_error());
}

static void connect_tree(void)
{
    for (uint32_t position = 1; position < (uint32_t)world.size; position++) {
        const uint32_t above = ppi_tree_neighbour(world.size, position, PPI_TREE_PARENT);
        struct rank *child = &world.ranks[world.contacts.rank_at[position]];
        struct rank *parent = &world.ranks[world.contacts.rank_at[above]];
        network_connect(child, PPI_TREE_PARENT, parent, position - above * PPI_TREE_FANOUT);
    }
}

static void start_detector(struct rank *rank)
{
    rank->lost_ranks = ppi_lost_ranks_create(world.size);
    const struct ppi_detector_config config = {.rank = rank->number,
                                               .size = world.size,
                                               .peer_timeout = world.peer_timeout,
                                               .contacts = &world.contacts,
                                               .lost_ranks = rank->lost_ranks,
                                               .lifelines = rank->lifelines,
                                               .start_failure = ""};
    rank->detector = rank->lost_ranks ? ppi_detector_create(&config) : NULL;
    if (!rank->detector)
        world_fail("out of memory");
    ppi_detector_enter(rank->detector, PPI_DETECTOR_RUNNING);
}

void world_begin(uint64_t seed)
{
    world.seed = seed;
    world.random_state = seed * seed * 0x9e3779b97f4a7c15U + seed;
    world.now = 100 * PPI_SECOND;
    /* The tree has two levels up to 9 ranks, and three up to 73. */
    static const uint64_t largest[] = {4, 9, 9, 24, 24, 24, 40, MAX_RANKS};
    world.size = 2 + (int)random_below(largest[random_below(8)] - 1);
    world.host_count = 1 + (int)random_below(ppi_min((uint64_t)world.size, MAX_HOSTS));
    world.peer_timeout = (1 + random_below(12)) * PPI_SECOND;
    world.max_latency = (1 + random_below(20)) * PPI_MILLISECOND;
    memset(world.reachable_from, 0, sizeof world.reachable_from);
    const bool is_cyclic = random_below(2);
    for (int i = 0; i < world.size; i++) {
        const int host = is_cyclic ? i % world.host_count : i * world.host_count / world.size;
        world.ranks[i] = (struct rank){.number = i, .host = host, .wake_at = world.now};
    }
    network_begin();
    make_contacts();
    connect_tree();
    EACH_RANK (rank) {
        start_detector(rank);
        world_trace("rank %d: host %d, position %u", rank->number, rank->host,
                    world.contacts.by_rank[rank->number].position);
    }
    world_trace("peer_timeout is %s", ppi_time_text(world.peer_timeout).text);
}

void world_end(void)
{
    EACH_RANK (rank) {
        ppi_detector_free(rank->detector);
        ppi_lost_ranks_release(rank->lost_ranks);
    }
    ppi_contact_table_free(&world.contacts);
    network_end();
}

void rank_wake(struct rank *rank, uint64_t time)
{
    rank->wake_at = ppi_min(rank->wake_at, time);
}

void rank_crash(struct rank *rank)
{
    if (rank->life != ALIVE)
        return;
    world_trace("rank %d crashes", rank->number);
    rank->life = CRASHED;
    network_close_all(rank);
}

static void run_round(struct rank *rank)
{
    rank->wake_at = PPI_NEVER;
    ppi_detector_set_time(rank->detector, world.now);
    network_deliver(rank);
    rank_wake(rank, ppi_detector_progress(rank->detector));

    struct ppi_loss_notice loss;
    struct ppi_error reason;
    while (ppi_detector_next_loss(rank->detector, &loss, &reason)) {
        world_trace("rank %d loses rank %u: %.40s", rank->number, loss.rank, reason.text);
        ppi_lost_ranks_add(rank->lost_ranks, PPI_FAILED_RANKS, (int)loss.rank, world.now, "");
        world.on_loss(rank, (int)loss.rank);
    }
    if (ppi_detector_state(rank->detector) == PPI_DETECTOR_STOPPED) {
        world_trace("rank %d finishes", rank->number);
        rank->life = FINISHED;
        network_close_all(rank);
    }
}

static uint64_t next_round_of(const struct rank *rank)
{
    return rank->life == ALIVE ? ppi_max(rank->wake_at, rank->stopped_until) : PPI_NEVER;
}

void world_run_for(uint64_t duration)
{
    for (const uint64_t end = world.now + duration; world.now < end;) {
        EACH_RANK (rank)
            for (int rounds = 0; next_round_of(rank) <= world.now; rounds++) {
                if (rounds == MAX_ROUNDS_AT_ONCE)
                    world_fail("rank %d spins", rank->number);
                run_round(rank);
            }
        const uint64_t next_tick = (world.now / KERNEL_TICK + 1) * KERNEL_TICK;
        uint64_t next = ppi_min(end, next_tick);
        EACH_RANK (rank)
            next = ppi_min(next, next_round_of(rank));
        world.now = ppi_max(world.now, next);
        if (world.now == next_tick)
            network_tick();
    }
}
