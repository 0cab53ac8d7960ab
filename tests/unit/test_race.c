/* The Happy Eyeballs policy, as timelines on a clock that the test sets. */
#include <errno.h>

#include "base/units.h"
#include "system/net/race.h"
#include "tests/test.h"

#define MS PPI_MILLISECOND

enum { ADDRESSES = 3 };

static struct ppi_race race;
static struct ppi_candidate candidates[ADDRESSES];
static int starts[ADDRESSES], start_errors[ADDRESSES];
static bool is_open[ADDRESSES];

static int start(struct ppi_race *owner, struct ppi_candidate *candidate)
{
    (void)owner;
    assert_false(is_open[candidate - candidates]);
    is_open[candidate - candidates] = true;
    starts[candidate - candidates]++;
    return start_errors[candidate - candidates];
}

static void stop(struct ppi_candidate *candidate)
{
    is_open[candidate - candidates] = false;
}

static void begin(const struct ppi_race_policy *policy)
{
    static const struct ppi_race_ops ops = {start, stop};
    ppi_race_init(&race, &ops, policy, 0);
    for (int i = 0; i < ADDRESSES; i++) {
        starts[i] = start_errors[i] = is_open[i] = 0;
        ppi_race_add(&race, &candidates[i],
                     ppi_endpoint_make(ppi_ip_loopback(), (uint16_t)(1 + i)));
    }
}

/* The digits of `expected` are how often each attempt has been started by `now`. */
#define assert_starts_by(now, expected)                                           \
    do {                                                                          \
        ppi_race_advance(&race, now);                                             \
        assert_int_equal(starts[0] * 100 + starts[1] * 10 + starts[2], expected); \
    } while (0)

static void attempts_that_start_at_once_are_not_retried(void **state)
{
    (void)state;
    begin(&ppi_race_all_at_once);
    start_errors[1] = ENETUNREACH;
    assert_starts_by(0, 111);
    assert_true(ppi_race_due(&race) == PPI_NEVER);
    ppi_race_fail(&race, &candidates[0], ECONNRESET, 0);
    assert_int_equal(ppi_race_state(&race, 0), PPI_RACE_UNREACHED);
    ppi_race_fail(&race, &candidates[2], EPROTO, 0);
    assert_starts_by(PPI_SECOND, 111);
    assert_int_equal(ppi_race_state(&race, PPI_SECOND), PPI_RACE_LOST);

    struct ppi_error error;
    ppi_race_describe(&race, &error);
    assert_string_equal(error.text, "127.0.0.1:1: Connection reset by peer; 127.0.0.1:2: Network "
                                    "is unreachable; 127.0.0.1:3: something else answered");
}

static void a_head_start_grows_with_a_connection_and_ends_with_a_failure(void **state)
{
    (void)state;
    begin(&(struct ppi_race_policy){.stagger = 50 * MS, .connected_stagger = 500 * MS});
    assert_starts_by(0, 100);
    assert_starts_by(49 * MS, 100);
    assert_starts_by(50 * MS, 110);
    ppi_race_connected(&race, &candidates[1], 60 * MS);
    assert_int_equal(ppi_race_due(&race), 560 * MS);
    ppi_race_fail(&race, &candidates[1], EPROTO, 70 * MS);
    assert_starts_by(70 * MS, 111);
    ppi_race_end(&race, &candidates[2]);
    assert_true(!is_open[0] && !is_open[1] && is_open[2]);
}

static void only_the_errors_that_the_policy_names_are_retried(void **state)
{
    (void)state;
    begin(&(struct ppi_race_policy){
        .connect_timeout = PPI_SECOND, .retries = PPI_NO_ROUTE, .longest_backoff = 10 * MS});
    start_errors[0] = ECONNREFUSED;
    start_errors[1] = EHOSTUNREACH;
    assert_starts_by(0, 111);
    assert_starts_by(PPI_SECOND, 121);
    assert_int_equal(candidates[2].error, ETIMEDOUT);
    assert_int_equal(ppi_race_due(&race), PPI_SECOND + 10 * MS);
    assert_starts_by(PPI_SECOND + 10 * MS, 132);
    assert_int_equal(race.last_contact, 0);
    ppi_race_fail(&race, &candidates[2], EMFILE, 2 * PPI_SECOND);
    assert_int_equal(race.last_contact, 2 * PPI_SECOND);
}

static void a_decisive_refusal_loses_the_race_unless_another_address_is_connected(void **state)
{
    (void)state;
    begin(&(struct ppi_race_policy){.refusal_grace = 100 * MS});
    candidates[0].is_decisive = true;
    start_errors[0] = ECONNREFUSED;
    assert_starts_by(0, 111);
    assert_int_equal(ppi_race_state(&race, 99 * MS), PPI_RACE_UNREACHED);
    assert_int_equal(ppi_race_state(&race, 100 * MS), PPI_RACE_LOST);

    ppi_race_connected(&race, &candidates[1], 99 * MS);
    ppi_race_advance(&race, PPI_SECOND);
    assert_int_equal(ppi_race_state(&race, PPI_SECOND), PPI_RACE_CONNECTED);
    ppi_race_fail(&race, &candidates[1], ECONNRESET, PPI_SECOND);
    assert_int_equal(ppi_race_due(&race), PPI_SECOND + 100 * MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attempts_that_start_at_once_are_not_retried),
        cmocka_unit_test(a_head_start_grows_with_a_connection_and_ends_with_a_failure),
        cmocka_unit_test(only_the_errors_that_the_policy_names_are_retried),
        cmocka_unit_test(a_decisive_refusal_loses_the_race_unless_another_address_is_connected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
