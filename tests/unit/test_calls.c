/* A lane's table of calls, at a size that takes too much memory to reach through the API. */
#include "core/calls/pending.h"
#include "tests/test.h"

static void call_past_the_documented_limit_is_refused(void **state)
{
    (void)state;
    static pp_port lane = {.calls.count = 16777216};
    assert_int_equal(ppi_calls_grow(&lane), PP_ERR_LIMIT);
    assert_non_null(strstr(pp_last_error(), "at most 16777216 calls"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(call_past_the_documented_limit_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
