/* Slurm's host lists and task counts are read as Slurm means them. */
#include "tests/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/launchers/nodelist.h"

static void expect_hosts(const char *text, const char *expected)
{
    struct ppi_nodelist list;
    assert_int_equal(ppi_nodelist_expand(text, "LIST", &list), PP_OK);
    char joined[256] = "";
    for (size_t i = 0, at = 0; i < list.count; i++)
        at += (size_t)snprintf(joined + at, sizeof joined - at, i ? " %s" : "%s", list.names[i]);
    ppi_nodelist_free(&list);
    assert_string_equal(joined, expected);
}

static void expect_refusal(const char *text, const char *reason)
{
    struct ppi_nodelist list;
    assert_int_equal(ppi_nodelist_expand(text, "LIST", &list), PP_ERR_BOOTSTRAP);
    assert_non_null(strstr(pp_last_error(), "LIST is '"));
    assert_non_null(strstr(pp_last_error(), reason));
    assert_null(list.names);
}

static void ranges_keep_their_leading_zeros(void **state)
{
    (void)state;
    expect_hosts("h-[008-011,20]", "h-008 h-009 h-010 h-011 h-20");
    expect_hosts("n[9-11]", "n9 n10 n11");
    expect_hosts("n[0]", "n0");
}

static void several_brackets_multiply_in_order(void **state)
{
    (void)state;
    expect_hosts("r[1-2]n[1-2],x", "r1n1 r1n2 r2n1 r2n2 x");
    expect_hosts("a,b[1,3].ib, c\n", "a b1.ib b3.ib c");
}

static void bad_host_list_is_refused_with_the_reason(void **state)
{
    (void)state;
    expect_refusal("", "at least one host");
    expect_refusal("n[1-2", "do not match");
    expect_refusal("n1]", "do not match");
    const char *const bad_brackets[] = {"n[]",   "n[2-1]", "n[1-]",
                                        "n[a]",  "n[1,]",  "n[[1]]",
                                        "n[1x]", "n[-1]",  "n[99999999999999999999]"};
    for (size_t i = 0; i < sizeof bad_brackets / sizeof *bad_brackets; i++)
        expect_refusal(bad_brackets[i], "rising ranges");
    expect_refusal("n[0-99999]x[0-99999]", "over a million");

    char long_name[300];
    snprintf(long_name, sizeof long_name, "%0254d[100]", 0);
    expect_refusal(long_name, "over 255 bytes");
}

static void task_counts_repeat(void **state)
{
    (void)state;
    int *tasks;
    size_t hosts;
    assert_int_equal(ppi_task_counts_expand("2(x3),1", "COUNTS", &tasks, &hosts), PP_OK);
    const int expected[] = {2, 2, 2, 1};
    assert_int_equal(hosts, 4);
    assert_memory_equal(tasks, expected, sizeof expected);
    free(tasks);
}

static void bad_task_counts_are_refused(void **state)
{
    (void)state;
    const char *const bad[] = {"",     "2,", "2(x0)",       "2(x3",
                               "2(3)", "x",  "99999999999", "1(x9999999)"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        int *tasks;
        size_t hosts;
        assert_int_equal(ppi_task_counts_expand(bad[i], "COUNTS", &tasks, &hosts),
                         PP_ERR_BOOTSTRAP);
        assert_non_null(strstr(pp_last_error(), "COUNTS is '"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_keep_their_leading_zeros),
        cmocka_unit_test(several_brackets_multiply_in_order),
        cmocka_unit_test(bad_host_list_is_refused_with_the_reason),
        cmocka_unit_test(task_counts_repeat),
        cmocka_unit_test(bad_task_counts_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
