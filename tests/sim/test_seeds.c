/* Runs the workload over many seeds. `test_sim_seeds FIRST COUNT` replays any of them. */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/sim/workload.h"
#include "tests/sim/world.h"
#include "tests/test.h"

/* Enough for every kind of fault to be certain. */
enum { MANY_SEEDS = 100 };

static uint64_t first_seed = 1, seed_count = MANY_SEEDS;

static void run(uint64_t seed, struct coverage *coverage)
{
    const char *failure = workload_run(seed, coverage);
    if (failure)
        fail_msg("seed %" PRIu64 ": %s", seed, failure);
}

static void every_parcel_is_handled_once_and_in_order_through_delays_and_cuts(void **state)
{
    (void)state;
    struct coverage seen = {0};
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
        run(seed, &seen);
    print_message("%" PRIu64 " parcels, %" PRIu64 " failovers, %" PRIu64 " frames lost, %" PRIu64
                  " repeated\n",
                  seen.parcels, seen.failovers, seen.frames_lost, seen.frames_repeated);
    if (seed_count < MANY_SEEDS)
        return;
    assert_true(seen.pushed > 0 && seen.rendezvous > 0 && seen.credit_stalls > 0);
    assert_true(seen.failovers > 0 && seen.frames_lost > 0 && seen.frames_repeated > 0);
    assert_true(seen.late_writes > 0);
    assert_true(seen.replies > 0 && seen.refusals > 0 && seen.timeouts > 0 && seen.cancels > 0);
}

static uint64_t fingerprint_of(uint64_t seed)
{
    run(seed, &(struct coverage){0});
    return world_fingerprint();
}

static void a_seed_always_plays_out_the_same_way(void **state)
{
    (void)state;
    for (uint64_t seed = first_seed; seed < first_seed + 5; seed++) {
        uint64_t first = fingerprint_of(seed);
        assert_int_not_equal(first, fingerprint_of(seed + 1));
        assert_int_equal(first, fingerprint_of(seed));
    }
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_parcel_is_handled_once_and_in_order_through_delays_and_cuts),
        cmocka_unit_test(a_seed_always_plays_out_the_same_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
