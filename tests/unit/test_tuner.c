/* The choice between two ways to copy. */
#include "providers/common/tuner.h"
#include "tests/test.h"

enum { SIZE = 1000, LONGEST_PERIOD = 2048 };

/* Returns how many of the copies used the alternative method. */
static unsigned copy(struct ppi_tuner *tuner, unsigned count, uint64_t usual, uint64_t alternative)
{
    unsigned by_alternative = 0;
    for (unsigned i = 0; i < count; i++) {
        const bool is_alternative = ppi_tuner_uses_alternative(tuner);
        by_alternative += is_alternative;
        ppi_tuner_record(tuner, SIZE, is_alternative ? alternative : usual, 2);
    }
    return by_alternative;
}

static void the_slower_way_is_tried_but_seldom(void **state)
{
    (void)state;
    assert_in_range(copy(&(struct ppi_tuner){0}, 100000, 10, 30), 100, 500);
    assert_in_range(copy(&(struct ppi_tuner){0}, 100000, 30, 10), 99500, 99900);
}

static void the_alternative_must_win_by_the_margin(void **state)
{
    (void)state;
    struct ppi_tuner narrow = {0}, clear = {0};
    copy(&narrow, 1000, 19, 10);
    copy(&clear, 1000, 21, 10);
    assert_false(narrow.prefers_alternative);
    assert_true(clear.prefers_alternative);
}

static void the_lead_follows_a_change_either_way(void **state)
{
    (void)state;
    struct ppi_tuner tuner = {0};
    for (int round = 0; round < 6; round++) {
        const bool is_alternative_faster = round % 2;
        copy(&tuner, LONGEST_PERIOD + 2 * PPI_TRIAL_COPIES, is_alternative_faster ? 30 : 10, 10);
        assert_int_equal(tuner.prefers_alternative, is_alternative_faster);
        copy(&tuner, 10000, is_alternative_faster ? 30 : 10, 10);
    }
}

static void a_fluke_is_soon_put_right(void **state)
{
    (void)state;
    struct ppi_tuner tuner = {0};
    copy(&tuner, 2 * PPI_TRIAL_COPIES, 1000, 30);
    assert_true(tuner.prefers_alternative);
    assert_in_range(copy(&tuner, 200, 10, 30), 1, 100);
    assert_false(tuner.prefers_alternative);
}

static void a_way_that_is_slow_only_at_first_keeps_the_lead(void **state)
{
    (void)state;
    struct ppi_tuner tuner = {0};
    copy(&tuner, PPI_TRIAL_COPIES / 2, 1000, 10);
    copy(&tuner, 2 * PPI_TRIAL_COPIES, 10, 10);
    assert_false(tuner.prefers_alternative);
}

static void copies_are_compared_by_the_byte(void **state)
{
    (void)state;
    struct ppi_tuner tuner = {0};
    for (int i = 0; i < 2 * PPI_TRIAL_COPIES; i++)
        ppi_tuner_record(&tuner, ppi_tuner_uses_alternative(&tuner) ? 10 * SIZE : SIZE, 10, 2);
    assert_true(tuner.prefers_alternative);
}

static unsigned copy_timed(struct ppi_tuner *tuner, unsigned count, uint64_t usual,
                           uint64_t alternative)
{
    unsigned by_alternative = 0;
    for (unsigned i = 0; i < count; i++) {
        const bool is_alternative = ppi_tuner_uses_alternative(tuner);
        by_alternative += is_alternative;
        ppi_tuner_record_every(tuner, SIZE, is_alternative ? alternative : usual);
    }
    return by_alternative;
}

static void a_watched_leader_is_challenged_soon_after_its_speed_changes(void **state)
{
    (void)state;
    struct ppi_tuner tuner = {0};
    assert_in_range(copy_timed(&tuner, 100000, 70, 85), 100, 500);
    copy_timed(&tuner, 100, 180, 110);
    assert_true(tuner.prefers_alternative);
    assert_in_range(copy_timed(&tuner, 100000, 180, 110), 99500, 99900);
    copy_timed(&tuner, 100, 70, 85);
    assert_false(tuner.prefers_alternative);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_slower_way_is_tried_but_seldom),
        cmocka_unit_test(the_alternative_must_win_by_the_margin),
        cmocka_unit_test(the_lead_follows_a_change_either_way),
        cmocka_unit_test(a_fluke_is_soon_put_right),
        cmocka_unit_test(a_way_that_is_slow_only_at_first_keeps_the_lead),
        cmocka_unit_test(copies_are_compared_by_the_byte),
        cmocka_unit_test(a_watched_leader_is_challenged_soon_after_its_speed_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
