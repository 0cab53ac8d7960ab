/* A whole job from a seed: each lane of each rank sends parcels and calls, and runs a collective,
 * in two rounds. The first ends with pp_quiesce, and the second with pp_close. */
#include <inttypes.h>

#include "base/units.h"
#include "tests/sim/collectives.h"
#include "tests/sim/faults.h"
#include "tests/sim/parcels.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/shm.h"
#include "tests/sim/world.h"

enum { ROUNDS = 2, SENDS = 30 };

struct rank {
    struct worker worker;
    int round, lanes_sending, lanes_busy;
};

static struct {
    struct network network;
    uint64_t collectives[ROUNDS][SIM_LANES];
    struct rank ranks[MAX_RANKS];
} run;

static struct {
    uint64_t parcels, eager, rendezvous, credit_stalls, failovers;
    uint64_t frames_lost, frames_retransmitted, frames_overtaken, late_writes;
} seen;

static void work_on_lane(struct rank *rank, int index)
{
    struct worker *worker = &rank->worker;
    pp_port *lane = pp_lane(worker->port, index);
    worker->kept_lists[index].takes_calls = true;
    for (int left = worker->makes_chains ? world_chance(300) : SENDS; left > 0; left--) {
        while (!parcels_send(worker, index, rank->round))
            succeeded(worker->rank, worker->rank, rank_wait(lane));
        if (world_chance(100))
            pp_progress(lane);
        if (world_chance(30))
            succeeded(worker->rank, ANY_RANK, pp_flush(lane));
        if (world_chance(100))
            parcels_release_kept(worker, index);
        if (world_chance(200))
            world_sleep(world_random(200 * PPI_MICROSECOND));
    }
    worker->kept_lists[index].takes_calls = false;
    parcels_release_kept(worker, index);
    if (!worker->makes_chains)
        run_collective(lane, run.collectives[rank->round][index]);

    /* Another rank may need this lane to move, until pp_quiesce takes over. */
    rank->lanes_sending--;
    pp_wake(pp_lane(worker->port, 1 - index));
    while (rank->lanes_sending > 0)
        succeeded(worker->rank, worker->rank, rank_wait(lane));
    rank->lanes_busy--;
}

static void work_on_second_lane(void *rank)
{
    work_on_lane(rank, 1);
}

static uint64_t when_lanes_are_done(void *rank)
{
    return ((struct rank *)rank)->lanes_busy ? PPI_NEVER : 0;
}

static void run_rank(void *argument)
{
    struct rank *rank = argument;
    struct worker *worker = &rank->worker;
    if (!faults_start(worker->rank, parcels_register(worker)))
        return;
    for (;; rank->round++) {
        rank->lanes_sending = rank->lanes_busy = SIM_LANES;
        world_spawn_thread(work_on_second_lane, rank);
        work_on_lane(rank, 0);
        world_wait(when_lanes_are_done, rank);
        if (rank->round == ROUNDS - 1)
            break;
        if (succeeded(worker->rank, ANY_RANK, pp_quiesce(worker->port)))
            ledger_check_delivered(rank->round);
    }

    seen.parcels += rank_counter(worker->port, "parcels_handled");
    seen.eager += rank_counter(worker->port, "pushed_sent");
    seen.rendezvous += rank_counter(worker->port, "rendezvous_sent");
    seen.credit_stalls += rank_counter(worker->port, "credit_stalls");
    seen.failovers += rank_counter(worker->port, "failovers");
    /* pp_close must free the parcels that are still kept. */
    if (faults_close(worker->rank))
        ledger_check_delivered(rank->round);
    ledger_check_closed(worker->rank);
    world_check(worker->posts == 0 && worker->placements == 0);
}

static const char *one_of(const char *a, const char *b, const char *c)
{
    const char *choices[] = {"", a, b, c};
    return choices[world_random(4)];
}

/* Each rank has its own settings, which need not match the others'. */
static void choose_settings(char *text, size_t size)
{
    const char *window = one_of("credit_window=4K", "credit_window=12K", "credit_window=64K");
    const char *budget = one_of("receive_budget=4K", "receive_budget=128K", "");
    const char *threshold =
        one_of("rendezvous_threshold=1", "rendezvous_threshold=4K", "rendezvous_threshold=64K");
    snprintf(text, size, "%s %s %s %s", window, budget, threshold, one_of("coalesce=off", "", ""));
}

static const char *run_seed(void)
{
    memset(&run, 0, sizeof run);
    const int size = 1 + (int)world_random(MAX_RANKS);
    for (int i = 0; i < ROUNDS * SIM_LANES; i++)
        run.collectives[i / SIM_LANES][i % SIM_LANES] = world_random(UINT32_MAX);
    const bool makes_chains = world_chance(400);
    ledger_begin();
    faults_begin(&run.network, size);
    for (int i = 0; i < size; i++) {
        char settings[200];
        choose_settings(settings, sizeof settings);
        run.ranks[i].worker =
            (struct worker){faults_open(i, settings), .rank = i, .makes_chains = makes_chains};
        world_spawn(run_rank, &run.ranks[i]);
    }

    const char *failure = world_run();
    seen.frames_lost += run.network.frames_lost;
    seen.frames_retransmitted += run.network.frames_retransmitted;
    seen.frames_overtaken += run.network.frames_overtaken;
    seen.late_writes += run.network.late_writes;
    return failure;
}

static void check_coverage(void)
{
    print_message("%" PRIu64 " parcels, %" PRIu64 " failovers; frames: %" PRIu64 " lost, %" PRIu64
                  " retransmitted, %" PRIu64 " overtaken\n",
                  seen.parcels, seen.failovers, seen.frames_lost, seen.frames_retransmitted,
                  seen.frames_overtaken);
    assert_true(seen.eager && seen.rendezvous && seen.credit_stalls && seen.failovers);
    assert_true(seen.frames_lost && seen.frames_retransmitted && seen.frames_overtaken);
    assert_true(seen.late_writes);
    parcels_check_coverage();
    faults_check_coverage();
    shm_check_coverage(SHM_FRAMES | SHM_RENDEZVOUS | 1 << SHM_SLOT_SEND | 1 << SHM_DEATH_IN_COPY |
                       1 << SHM_CLOSE_WAIT);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
