/* Start-up, a barrier and quiescence at 100 ranks and at ten and a hundred times that, on a network
 * where every message takes the same time. `test_sim_scale RANKS` stops at that many. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/units.h"
#include "core/state/job.h"
#include "tests/sim/footprint.h"
#include "tests/sim/link.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"
#include "tests/test.h"

#define ROUND (100 * PPI_MICROSECOND)
/* Each stage gets this much time to itself, so that its acknowledgements are counted with it. */
#define STAGE_TIME (100 * PPI_MILLISECOND)

enum { FEWEST_RANKS = 100, MOST_BYTES_A_PEER = 256, NICS = 8 };
enum stage { START, FIRST_BARRIER, BARRIER, QUIESCENCE, STAGES };
enum measure { ROUNDS, MESSAGES, BYTES, LINKS, MEASURES };

static const char *const stage_names[STAGES] = {"Start-up", "First barrier", "Later barrier",
                                                "Quiescence"};

struct report {
    uint64_t most[STAGES][MEASURES], total[STAGES][MEASURES];
    size_t leaf_bytes; /* What rank 1, which has one peer, holds after start-up. */
};

struct rank {
    struct account account;
    pp_port *port;
    uint64_t counted[MEASURES];
};

static struct run {
    struct network network;
    struct rank ranks[SIM_MAX_RANKS];
    int size;
    bool has_unlike_actions;
    uint64_t began;
    struct report report;
} * run;

static int most_ranks = SIM_MAX_RANKS;

static void on_parcel(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)parcel, (void)user;
    world_fail("nobody sent a parcel");
}

static void idle_until(pp_port *port, uint64_t time)
{
    world_check(world_now() < time);
    while (time - world_now() >= PPI_MILLISECOND)
        pp_wait(port, (int)((time - world_now()) / PPI_MILLISECOND));
    world_sleep(time - world_now());
}

static void end_stage(struct rank *rank, enum stage stage)
{
    const uint64_t began = run->began + stage * STAGE_TIME;
    uint64_t counts[MEASURES] = {rank->counted[ROUNDS] + (world_now() - began) / ROUND};
    idle_until(rank->port, began + STAGE_TIME);
    counts[LINKS] = rank_counter(rank->port, "links");
    for (int i = 0; i < rank->port->job->rail_count; i++) {
        counts[MESSAGES] += sim_rail_of(rank->port->rails[i])->packets_posted;
        counts[BYTES] += sim_rail_of(rank->port->rails[i])->bytes_posted;
    }
    for (int measure = 0; measure < MEASURES; measure++) {
        const uint64_t count = counts[measure] - rank->counted[measure];
        rank->counted[measure] = counts[measure];
        run->report.most[stage][measure] = ppi_max(run->report.most[stage][measure], count);
        run->report.total[stage][measure] += count;
    }
}

static void run_rank(void *argument)
{
    struct rank *rank = argument;
    const int number = (int)(rank - run->ranks);
    world_ok(pp_register(rank->port, "action", on_parcel, NULL, &(pp_action){0}));
    if (run->has_unlike_actions && number % 2)
        world_ok(pp_register(rank->port, "another", on_parcel, NULL, &(pp_action){0}));
    rank_start(rank->port, number, run->size);
    end_stage(rank, START);
    if (number == 1)
        run->report.leaf_bytes = rank->account.bytes;
    for (enum stage stage = FIRST_BARRIER; stage < STAGES; stage++) {
        world_ok(stage == QUIESCENCE ? pp_quiesce(rank->port) : pp_barrier(rank->port));
        end_stage(rank, stage);
    }
    rank_close(rank->port);
    world_check(rank->account.bytes == 0);
}

static struct report measure_at(int size, bool has_unlike_actions)
{
    world_begin(1);
    world_keep_in_step();
    run = sim_allocate(sizeof *run);
    run->size = size;
    run->has_unlike_actions = has_unlike_actions;
    run->began = world_now();
    run->network.latency = ROUND;
    for (int i = 0; i < size; i++) {
        heap_charge(&run->ranks[i].account);
        run->ranks[i].port = rank_open(&run->network, i, "");
        world_spawn(run_rank, &run->ranks[i]);
    }
    const char *failure = world_run();
    if (failure)
        fail_msg("%d ranks: %s", size, failure);
    const struct report report = run->report;
    free(run);
    return report;
}

static void print_row(const struct report *report, enum stage stage, int size)
{
    print_message("| %s | %d | %d |", stage_names[stage], size, (int)report->most[stage][ROUNDS]);
    for (int measure = MESSAGES; measure < MEASURES; measure++)
        print_message(" %.*f / %d |", measure == BYTES ? 0 : 1,
                      (double)report->total[stage][measure] / size,
                      (int)report->most[stage][measure]);
    print_message("\n");
}

static uint64_t bits_of(int size)
{
    return 32 - (uint64_t)__builtin_clz((unsigned)size);
}

static void the_busiest_ranks_work_grows_with_the_logarithm_of_the_job(void **state)
{
    (void)state;
    struct report reports[3];
    for (int i = 0, size = FEWEST_RANKS; size <= most_ranks; i++, size *= 10)
        reports[i] = measure_at(size, false);
    print_message("| Stage | Ranks | Rounds | Messages | Bytes | New links |\n");
    for (enum stage stage = 0; stage < STAGES; stage++)
        for (int i = 0, size = FEWEST_RANKS; size <= most_ranks; i++, size *= 10) {
            print_row(&reports[i], stage, size);
            assert_true(reports[i].most[stage][ROUNDS] > 0 && reports[i].most[stage][BYTES] > 0);
            /* Allow a quarter more, because no size is a power of two. Growth as a square root
             * still fails. */
            for (int measure = 0; measure < MEASURES; measure++)
                assert_in_range(4 * reports[i].most[stage][measure] * bits_of(FEWEST_RANKS), 0,
                                5 * reports[0].most[stage][measure] * bits_of(size));
        }
}

/* Ranks with different actions are the worst case: each rank then keeps an index for every other
 * rank. */
static void an_unconnected_peer_costs_at_most_256_bytes(void **state)
{
    (void)state;
    const size_t few = measure_at(FEWEST_RANKS, true).leaf_bytes;
    const size_t many = measure_at(10 * FEWEST_RANKS, true).leaf_bytes;
    const size_t each = (many - few) / (9 * FEWEST_RANKS);
    const size_t address_tables = footprint_of_directories(SIM_MAX_RANKS, NICS);
    const size_t bootstrap = footprint_of_bootstrap(SIM_MAX_RANKS, NICS);
    print_message("An unconnected peer, in bytes: core %zu, directories %zu, bootstrap %zu\n", each,
                  address_tables, bootstrap);
    assert_true(each > 0 && address_tables > 0 && bootstrap > 0);
    assert_in_range(each + address_tables + bootstrap, 0, MOST_BYTES_A_PEER);
}

int main(int argc, char **argv)
{
    if (argc == 2)
        most_ranks = (int)ppi_min(strtoull(argv[1], NULL, 10), SIM_MAX_RANKS);
    /* Tables by rank then come straight from the kernel, and cost only the pages that are used. */
    mallopt(M_MMAP_THRESHOLD, 32 * PPI_KIB);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_busiest_ranks_work_grows_with_the_logarithm_of_the_job),
        cmocka_unit_test(an_unconnected_peer_costs_at_most_256_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
