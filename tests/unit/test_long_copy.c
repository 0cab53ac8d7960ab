/* The vector copies. */
#include "base/long_copy.h"
#include "tests/test.h"

enum { ROOM = PPI_LONG_COPY + 4 * PPI_CACHE_LINE };

static void check_every_alignment(void (*copy)(void *, const void *, size_t))
{
    _Alignas(PPI_CACHE_LINE) uint8_t from[ROOM], to[ROOM];
    for (size_t i = 0; i < ROOM; i++)
        from[i] = (uint8_t)(i % 251 + 1);
    for (size_t offset = 1; offset <= PPI_CACHE_LINE; offset++)
        for (size_t size = PPI_LONG_COPY - 1; size <= PPI_LONG_COPY + PPI_CACHE_LINE; size++) {
            memset(to, 0, sizeof to);
            copy(to + offset, from + size % 5, size);
            assert_int_equal(memcmp(to + offset, from + size % 5, size), 0);
            assert_true(to[offset - 1] == 0 && to[offset + size] == 0);
        }
    copy(NULL, NULL, 0);
}

static void a_long_copy_is_exact_at_any_alignment(void **state)
{
    (void)state;
    check_every_alignment(ppi_copy_long);
}

static void a_copy_past_the_caches_is_exact_at_any_alignment(void **state)
{
    (void)state;
    check_every_alignment(ppi_copy_past_caches);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_copy_is_exact_at_any_alignment),
        cmocka_unit_test(a_copy_past_the_caches_is_exact_at_any_alignment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
