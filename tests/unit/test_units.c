/* Sizes, times and switches, as people type them. */
#include "base/units.h"
#include "tests/test.h"

static uint64_t parsed(bool (*parse)(const char *, uint64_t *), const char *text)
{
    uint64_t value = 0;
    if (!parse(text, &value))
        fail_msg("'%s' was refused", text);
    return value;
}

static void sizes_are_binary_in_every_spelling(void **state)
{
    (void)state;
    static const char *const spellings[] = {"4096", "4096B", "4K", "4k", "4KiB", "4kb", "4 KB"};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        assert_int_equal(parsed(ppi_parse_size, spellings[i]), 4096);
    assert_int_equal(parsed(ppi_parse_size, "1.5M"), 3 << 19);
    assert_int_equal(parsed(ppi_parse_size, "16G"), UINT64_C(16) << 30);
    assert_int_equal(parsed(ppi_parse_size, "010"), 10);
}

static void a_size_that_could_be_misread_is_refused(void **state)
{
    (void)state;
    static const char *const bad[] = {
        "",   "K",     "-1",    "+4",  "4X",    "4KK",       "0x10",
        "4.", "4.096", "4,096", "1e3", "4 096", "16777216T", "18446744073709551616"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        if (ppi_parse_size(bad[i], &(uint64_t){0}))
            fail_msg("'%s' was accepted", bad[i]);
}

static void times_take_a_unit_and_are_in_seconds_without(void **state)
{
    (void)state;
    assert_int_equal(parsed(ppi_parse_time, "250us"), 250 * PPI_MICROSECOND);
    assert_int_equal(parsed(ppi_parse_time, "500ms"), 500 * PPI_MILLISECOND);
    assert_int_equal(parsed(ppi_parse_time, "0.25s"), 250 * PPI_MILLISECOND);
    assert_int_equal(parsed(ppi_parse_time, "2m"), 120 * PPI_SECOND);
    assert_int_equal(parsed(ppi_parse_time, "30"), 30 * PPI_SECOND);
    assert_false(ppi_parse_time("5 parsecs", &(uint64_t){0}));
    assert_false(ppi_parse_time("99999999h", &(uint64_t){0}));
}

static void switches_take_four_pairs_of_words(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"OFF", "On"}, {"false", "true"}, {"no", "yes"}, {"0", "1"}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        for (int expected = 0; expected < 2; expected++) {
            bool on = !expected;
            assert_true(ppi_parse_switch(pairs[i][expected], &on));
            assert_int_equal(on, expected);
        }
    assert_false(ppi_parse_switch("2", &(bool){false}));
}

static void what_is_printed_is_exact(void **state)
{
    (void)state;
    assert_string_equal(ppi_size_text(0).text, "0");
    assert_string_equal(ppi_size_text(4097).text, "4097");
    assert_string_equal(ppi_size_text(3 << 19).text, "1536K");
    assert_string_equal(ppi_time_text(90 * PPI_SECOND).text, "90s");
    assert_string_equal(ppi_time_text(1500 * PPI_MILLISECOND).text, "1500ms");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_binary_in_every_spelling),
        cmocka_unit_test(a_size_that_could_be_misread_is_refused),
        cmocka_unit_test(times_take_a_unit_and_are_in_seconds_without),
        cmocka_unit_test(switches_take_four_pairs_of_words),
        cmocka_unit_test(what_is_printed_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
