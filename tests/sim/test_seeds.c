/* A whole job from a seed: each lane of each rank sends parcels and calls, and runs a collective,
 * in two rounds. The first ends with pp_quiesce, and the second with pp_close. */
#include <inttypes.h>

#include "base/units.h"
#include "tests/sim/collectives.h"
#include "tests/sim/mishaps.h"
#include "tests/sim/parcels.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/shm.h"
#include "tests/sim/world.h"

enum { ROUNDS = 2, SENDS = 30 };

struct rank {
    struct party party;
    int round, lanes_sending, lanes_busy;
};

static struct {
    struct network network;
    uint64_t collectives[ROUNDS][SIM_LANES];
    struct rank ranks[MOST_RANKS];
} run;

static struct {
    uint64_t parcels, pushed, rendezvous, credit_stalls, failovers;
    uint64_t frames_lost, frames_repeated, frames_overtaken, late_writes;
} seen;

static void work_on_lane(struct rank *rank, int index)
{
    struct party *party = &rank->party;
    pp_port *lane = pp_lane(party->port, index);
    party->shelves[index].takes_calls = true;
    for (int left = party->makes_chains ? world_chance(300) : SENDS; left > 0; left--) {
        while (!parcels_send(party, index, rank->round))
            succeeded(party->rank, party->rank, rank_wait(lane));
        if (world_chance(100))
            pp_progress(lane);
        if (world_chance(30))
            succeeded(party->rank, ANY_RANK, pp_flush(lane));
        if (world_chance(100))
            parcels_clear_shelf(party, index);
        if (world_chance(200))
            world_sleep(world_random(200 * PPI_MICROSECOND));
    }
    party->shelves[index].takes_calls = false;
    parcels_clear_shelf(party, index);
    if (!party->makes_chains)
        run_collective(lane, run.collectives[rank->round][index]);

    /* Another rank may need this lane to move, until pp_quiesce takes over. */
    rank->lanes_sending--;
    pp_wake(pp_lane(party->port, 1 - index));
    while (rank->lanes_sending > 0)
        succeeded(party->rank, party->rank, rank_wait(lane));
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
    struct party *party = &rank->party;
    if (!mishaps_start(party->rank, parcels_register(party)))
        return;
    for (;; rank->round++) {
        rank->lanes_sending = rank->lanes_busy = SIM_LANES;
        world_spawn_thread(work_on_second_lane, rank);
        work_on_lane(rank, 0);
        world_wait(when_lanes_are_done, rank);
        if (rank->round == ROUNDS - 1)
            break;
        if (succeeded(party->rank, ANY_RANK, pp_quiesce(party->port)))
            ledger_check_delivered(rank->round);
    }

    seen.parcels += rank_counter(party->port, "parcels_handled");
    seen.pushed += rank_counter(party->port, "pushed_sent");
    seen.rendezvous += rank_counter(party->port, "rendezvous_sent");
    seen.credit_stalls += rank_counter(party->port, "credit_stalls");
    seen.failovers += rank_counter(party->port, "failovers");
    /* What is still on the shelves is for pp_close to free. */
    if (mishaps_close(party->rank))
        ledger_check_delivered(rank->round);
    ledger_check_closed(party->rank);
    world_check(party->loans == 0 && party->placements == 0);
}

static const char *one_of(const char *a, const char *b, const char *c)
{
    const char *choices[] = {"", a, b, c};
    return choices[world_random(4)];
}

/* Each rank has its own, as they need not agree. */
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
    const int size = 1 + (int)world_random(MOST_RANKS);
    for (int i = 0; i < ROUNDS * SIM_LANES; i++)
        run.collectives[i / SIM_LANES][i % SIM_LANES] = world_random(UINT32_MAX);
    const bool makes_chains = world_chance(400);
    ledger_begin();
    mishaps_begin(&run.network, size);
    for (int i = 0; i < size; i++) {
        char settings[200];
        choose_settings(settings, sizeof settings);
        run.ranks[i].party =
            (struct party){mishaps_open(i, settings), .rank = i, .makes_chains = makes_chains};
        world_spawn(run_rank, &run.ranks[i]);
    }

    const char *failure = world_run();
    seen.frames_lost += run.network.frames_lost;
    seen.frames_repeated += run.network.frames_repeated;
    seen.frames_overtaken += run.network.frames_overtaken;
    seen.late_writes += run.network.late_writes;
    return failure;
}

static void check_coverage(void)
{
    print_message("%" PRIu64 " parcels, %" PRIu64 " failovers; frames: %" PRIu64 " lost, %" PRIu64
                  " repeated, %" PRIu64 " overtaken\n",
                  seen.parcels, seen.failovers, seen.frames_lost, seen.frames_repeated,
                  seen.frames_overtaken);
    assert_true(seen.pushed && seen.rendezvous && seen.credit_stalls && seen.failovers);
    assert_true(seen.frames_lost && seen.frames_repeated && seen.frames_overtaken);
    assert_true(seen.late_writes);
    parcels_check_coverage();
    mishaps_check_coverage();
    shm_check_coverage(SHM_FRAMES | SHM_RENDEZVOUS | 1 << SHM_SLOT_SEND | 1 << SHM_DEATH_IN_COPY |
                       1 << SHM_CLOSE_WAIT);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
