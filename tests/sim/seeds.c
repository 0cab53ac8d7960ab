/* Runs a range of seeds, and checks that one plays out the same way each time. */
#include "tests/sim/seeds.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/sim/world.h"

enum { MANY_SEEDS = 100, REPLAYED = 10 };

static const char *(*run_seed)(void);
static void (*check_seen)(void);
static uint64_t first_seed = 1, seed_count = MANY_SEEDS;
static char crash_message[64];

/* A failed assertion in the core must name its seed too. */
static void name_seed(int signal)
{
    if (write(STDERR_FILENO, crash_message, strlen(crash_message)) > 0)
        raise(signal);
    _exit(EXIT_FAILURE);
}

static uint64_t play(uint64_t seed)
{
    snprintf(crash_message, sizeof crash_message, "seed %" PRIu64 ": crashed\n", seed);
    const struct sigaction once = {.sa_handler = name_seed,
                                   .sa_flags = (int)(SA_RESETHAND | SA_NODEFER)};
    sigaction(SIGABRT, &once, NULL);
    sigaction(SIGSEGV, &once, NULL);
    world_begin(seed);
    const char *failure = run_seed();
    if (failure) {
        /* The run's fibers are left unfinished, so no other seed can follow. */
        fprintf(stderr, "seed %" PRIu64 ": %s\n", seed, failure);
        _exit(EXIT_FAILURE);
    }
    return world_fingerprint();
}

static void every_seed_keeps_every_promise(void **state)
{
    (void)state;
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
        play(seed);
    if (seed_count >= MANY_SEEDS)
        check_seen();
}

/* Runs the seeds in two orders, so that nothing can depend on the previous seed or on malloc's
 * addresses. */
static void a_seed_always_plays_out_the_same_way(void **state)
{
    (void)state;
    const uint64_t count = seed_count < REPLAYED ? seed_count : REPLAYED;
    uint64_t fingerprints[REPLAYED];
    for (uint64_t i = 0; i < count; i++) {
        fingerprints[i] = play(first_seed + i);
        assert_true(i == 0 || fingerprints[i] != fingerprints[i - 1]);
    }
    for (uint64_t i = count; i-- > 0;)
        assert_int_equal(fingerprints[i], play(first_seed + i));
}

int seeds_main(int argc, char **argv, const char *(*run)(void), void (*check_coverage)(void))
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    if ((argc != 1 && argc != 3) || seed_count == 0) {
        fprintf(stderr, "usage: %s [FIRST-SEED COUNT]\n", argv[0]);
        return 2;
    }
    run_seed = run;
    check_seen = check_coverage;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_seed_keeps_every_promise),
        cmocka_unit_test(a_seed_always_plays_out_the_same_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
