/* A lane's spare memory. */
#include "base/bytes.h"
#include "base/pool.h"
#include "tests/test.h"

static void a_block_wastes_an_eighth_at_most(void **state)
{
    (void)state;
    for (uint64_t size = 64; size < UINT64_C(1) << 62; size += size / 37) {
        uint64_t rounded = ppi_pool_rounded(size);
        assert_in_range(rounded, size, size + size / 8);
        assert_int_equal(ppi_pool_rounded(rounded), rounded);
    }
    assert_int_equal(ppi_pool_rounded(PPI_MIB), PPI_MIB);
}

static void a_block_is_used_again_for_a_similar_size(void **state)
{
    (void)state;
    struct ppi_pool pool = {0};
    void *block = ppi_pool_take(&pool, 4100);
    ppi_pool_give(&pool, block, 4100);
    assert_ptr_equal(ppi_pool_take(&pool, 4200), block);
    memset(block, 0, 4200);
    ppi_pool_give(&pool, block, 4200);
    ppi_pool_empty(&pool);
    assert_int_equal(pool.small_bytes, 0);
}

static void large_spares_stay_within_their_limit_and_make_way(void **state)
{
    (void)state;
    struct ppi_pool pool = {.large_limit = 3 * PPI_MIB};
    void *blocks[5];
    for (int i = 0; i < 5; i++)
        blocks[i] = ppi_pool_take(&pool, PPI_MIB);
    for (int i = 0; i < 5; i++)
        ppi_pool_give(&pool, blocks[i], PPI_MIB);
    assert_int_equal(pool.large_bytes, 3 * PPI_MIB);

    void *larger = ppi_pool_take_within(&pool, 2 * PPI_MIB, PPI_MIB);
    assert_int_equal(pool.large_bytes, PPI_MIB);
    ppi_pool_give(&pool, larger, 2 * PPI_MIB);
    ppi_pool_empty(&pool);
    assert_null(ppi_pool_take(&pool, UINT64_MAX));
}

static void many_small_spares_make_way_for_another_size_and_a_few_stay(void **state)
{
    (void)state;
    enum { FEW = 100, MANY = 1000, SIZE = 4096 };
    struct ppi_pool pool = {0};
    for (size_t count = FEW, other = 2 * SIZE; count <= MANY; count *= 10, other *= 2) {
        void *blocks[MANY];
        for (size_t i = 0; i < count; i++)
            blocks[i] = ppi_pool_take(&pool, SIZE);
        for (size_t i = 0; i < count; i++)
            ppi_pool_give(&pool, blocks[i], SIZE);
        free(ppi_pool_take(&pool, other));
        assert_int_equal(pool.small_bytes, count == FEW ? FEW * SIZE : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_wastes_an_eighth_at_most),
        cmocka_unit_test(a_block_is_used_again_for_a_similar_size),
        cmocka_unit_test(large_spares_stay_within_their_limit_and_make_way),
        cmocka_unit_test(many_small_spares_make_way_for_another_size_and_a_few_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
