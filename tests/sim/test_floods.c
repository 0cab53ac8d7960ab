/* Bounded memory: senders flood a rank that pauses, and whose placer defers parcels. No rank's heap
 * may grow past what the settings allow, which is a small part of the flood. */
#include "base/units.h"
#include "tests/sim/heap.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/shm.h"
#include "tests/sim/world.h"

enum { MAX_RANKS = 4, WINDOW = 16 * PPI_KIB, BUDGET = 64 * PPI_KIB, LARGEST = 40 * PPI_KIB };
enum { FLOOD = 2 * PPI_MIB, MAX_PARCELS = 5000, BLOCKERS = 2 };
/* The bound on growth after start-up is the receive budget, plus each peer's window and queued
 * frames. It is doubled for rounding and for what the pool keeps. A window can also hold the
 * announcements of 256 rendezvous, each of which takes a record at the receiver. */
enum { PER_PEER = 2 * (WINDOW + 16 * PPI_FRAME_SIZE + LARGEST) + 256 * 384 };
#define BOUND(peers) (2 * BUDGET + (size_t)(peers)*PER_PEER)

static struct {
    struct network network;
    int size;
    struct account accounts[MAX_RANKS];
    pp_port *ports[MAX_RANKS];
    uint64_t sent, handled, blocked_until[MAX_RANKS];
} run;

static const uint8_t payload[LARGEST];
static uint64_t credit_stalls;

static void on_parcel(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)user;
    world_ok(parcel->status);
    run.handled++;
}

/* A blocker is a parcel that the placer defers. All later parcels from its sender queue behind
 * it. */
static pp_status place_blocker(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user)
{
    (void)port, (void)context, (void)user;
    static uint8_t place;
    uint64_t *until = &run.blocked_until[parcel->source];
    if (*until == 0)
        *until = world_now() + 1000 * run.network.max_delay;
    if (world_now() < *until)
        return PP_AGAIN;
    *until = 0;
    chunks[0].data = &place;
    return PP_OK;
}

static void post(pp_port *port, pp_action action, size_t size)
{
    const pp_chunk chunk = {payload, size};
    pp_status status;
    while ((status = pp_post(port, 0, action, NULL, 0, &chunk, 1, (pp_done){0})) == PP_AGAIN)
        world_ok(rank_wait(port));
    world_ok(status);
}

static void flood(pp_port *port, pp_action action, pp_action blocker)
{
    const size_t sizes[] = {1 + world_random(1U << world_random(13)), 1 + world_random(LARGEST)};
    const unsigned posts = world_chance(500) ? 0 : 500, large = 500 * (unsigned)world_random(3);
    /* Small parcels between chunked ones cost the receiver the most memory for each byte. */
    const bool alternates = world_chance(300);
    for (int i = 0; i < BLOCKERS; i++) {
        post(port, blocker, 1);
        run.sent++;
        for (size_t bytes = 0, count = 0; bytes < FLOOD / BLOCKERS && count < MAX_PARCELS;
             count++) {
            const size_t size = sizes[world_chance(large)];
            if (alternates ? count % 2 : world_chance(posts))
                post(port, action, size);
            else
                world_ok(pp_send(port, 0, action, payload, size));
            run.sent++;
            bytes += size;
        }
    }
}

static void run_rank(void *argument)
{
    const int rank = (int)((pp_port **)argument - run.ports);
    pp_port *port = run.ports[rank];
    pp_action action, blocker;
    world_ok(pp_register(port, "action", on_parcel, NULL, &action));
    world_ok(pp_register(port, "blocker", on_parcel, NULL, &blocker));
    world_ok(pp_set_placer(port, blocker, place_blocker));
    rank_start(port, rank, run.size);
    rank_start_background(port);
    world_ok(pp_barrier(port));
    const struct account *account = &run.accounts[rank];
    const size_t at_start = account->bytes;

    if (rank == 0)
        world_sleep(world_random(PPI_SECOND));
    else
        flood(port, action, blocker);
    world_ok(pp_quiesce(port));
    const size_t growth = account->peak - at_start, bound = BOUND(rank == 0 ? run.size - 1 : 1);
    if (growth > bound)
        world_fail("rank %d's memory grew by %zu bytes, past %zu", rank, growth, bound);
    world_check(run.handled == run.sent);
    credit_stalls += rank_counter(port, "credit_stalls");
    rank_close(port);
    world_check(account->bytes == 0);
}

static const char *run_seed(void)
{
    memset(&run, 0, sizeof run);
    run.size = 2 + (int)world_random(MAX_RANKS - 1);
    network_shape_at_random(&run.network, run.size);
    char settings[100];
    snprintf(settings, sizeof settings, "credit_window=%d receive_budget=%d", WINDOW,
             SIM_LANES * BUDGET);
    for (int i = 0; i < run.size; i++) {
        heap_charge(&run.accounts[i]);
        run.ports[i] = rank_open(&run.network, i, settings);
        world_spawn(run_rank, &run.ports[i]);
    }
    return world_run();
}

static void check_coverage(void)
{
    assert_true(credit_stalls > 0);
    shm_check_coverage(SHM_FRAMES | SHM_RENDEZVOUS);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
