/* What was sent gets delivered: rank 0 sends and then stays out of the library, or flushes and
 * dies, while links break. Every parcel must arrive, and rank 0 must run no callback while it is
 * away. */
#include "base/units.h"
#include "core/engine/life_cycle.h"
#include "core/state/lost_ranks.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/shm.h"
#include "tests/sim/world.h"

enum { MAX_RANKS = 4, MAX_PARCELS = 200, LARGEST = 60 * PPI_KIB };

static struct {
    struct network network;
    int size;
    bool sender_dies, sender_is_away, sender_is_finished;
    pp_port *ports[MAX_RANKS];
    pp_action action;
    uint64_t sent, handled, dones;
} run;

static struct {
    unsigned parcels_handled_in_absence, retransmitted_in_absence, deaths;
} seen;

static const uint8_t payload[LARGEST];

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    world_ok(parcel->status);
    run.handled++;
    seen.parcels_handled_in_absence += run.sender_is_away;
}

static void on_done(pp_port *lane, pp_status status, void *user)
{
    (void)lane, (void)user;
    world_check(!run.sender_is_away && status == PP_OK);
    run.dones++;
}

static void send_some(pp_port *port)
{
    const unsigned large = world_chance(500) ? 0 : 100;
    for (uint64_t left = 1 + world_random(MAX_PARCELS); left > 0; left--) {
        const int target = 1 + (int)world_random((uint64_t)run.size - 1);
        const pp_chunk chunk = {payload, 1 + world_random(world_chance(large) ? LARGEST : 64)};
        const pp_status status =
            pp_post(port, target, run.action, NULL, 0, &chunk, 1, (pp_done){on_done, NULL});
        if (status == PP_AGAIN)
            return;
        world_ok(status);
        run.sent++;
    }
}

static uint64_t all_is_handled_at(void *context)
{
    (void)context;
    return run.handled == run.sent ? 0 : PPI_NEVER;
}

static void stay_away(void)
{
    const uint64_t repeated = run.network.frames_retransmitted;
    run.sender_is_away = true;
    world_wait(all_is_handled_at, NULL);
    run.sender_is_away = false;
    seen.retransmitted_in_absence += (unsigned)(run.network.frames_retransmitted - repeated);
}

static void flush_and_die(pp_port *port)
{
    world_ok(pp_flush(port));
    rank_stop_background(port);
    network_kill(&run.network, 0);
    for (int rank = 1; rank < run.size; rank++)
        ppi_mark_rank_lost(run.ports[rank]->job, 0, "it died");
    seen.deaths++;
}

static void be_sender(pp_port *port)
{
    world_sleep(world_random(5 * PPI_MILLISECOND));
    send_some(port);
    if (run.sender_dies)
        flush_and_die(port);
    else
        stay_away();
    run.sender_is_finished = true;
}

/* The receiver computes between its progress rounds, so its background thread takes some of the
 * frames. */
static void be_receiver(pp_port *port)
{
    const uint64_t longest_absence = PPI_MICROSECOND << world_random(14);
    while (!run.sender_is_finished || run.handled < run.sent) {
        pp_wait(port, 10);
        world_sleep(world_random(longest_absence));
    }
}

static void run_rank(void *argument)
{
    const int rank = (int)((pp_port **)argument - run.ports);
    pp_port *port = run.ports[rank];
    world_ok(pp_register(port, "action", on_parcel, NULL, &run.action));
    world_ok(ppi_losses_open(port->job, run.size, NULL));
    rank_start(port, rank, run.size);
    rank_start_background(port);
    /* Rank 0 may die before the others have left a barrier, but not before they have entered it. */
    const pp_status status = pp_barrier(port);
    world_check(status == PP_OK || run.network.is_dead[0]);
    (rank == 0 ? be_sender : be_receiver)(port);
    if (!run.sender_dies) {
        rank_close(port);
        world_check(rank != 0 || run.dones == run.sent);
        return;
    }
    rank_stop_background(port);
    ppi_job_cut_off(port->job);
    ppi_job_free(port->job);
}

static const char *run_seed(void)
{
    memset(&run, 0, sizeof run);
    run.size = 2 + (int)world_random(MAX_RANKS - 1);
    run.sender_dies = world_chance(400);
    network_shape_at_random(&run.network, run.size);
    for (int i = 0; i < run.size; i++) {
        run.ports[i] = rank_open(&run.network, i, world_chance(500) ? "credit_window=16K" : "");
        world_spawn(run_rank, &run.ports[i]);
    }
    return world_run();
}

static void check_coverage(void)
{
    assert_true(seen.parcels_handled_in_absence && seen.retransmitted_in_absence && seen.deaths);
    shm_check_coverage(SHM_FRAMES | 1 << SHM_READ | 1 << SHM_DIRECT_WRITE | 1 << SHM_RING_WRITE);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
