/* The hash table, as it grows. */
#include <stdlib.h>

#include "base/table.h"
#include "tests/test.h"

enum { COUNT = 5000 };

static void each_addition_adds_one_bucket_at_most_and_loses_no_entry(void **state)
{
    (void)state;
    static struct ppi_entry entries[COUNT];
    struct ppi_table table = {0};
    for (size_t i = 0; i < COUNT; i++) {
        const uint32_t buckets = table.bucket_count;
        entries[i].key = i * UINT64_C(0x9e3779b97f4a7c15) >> 20;
        assert_null(ppi_table_find(&table, entries[i].key));
        assert_true(ppi_table_add(&table, &entries[i]));
        assert_true(i == 0 || table.bucket_count <= buckets + 1);
        assert_true(table.bucket_count >= table.count);
        for (size_t k = i % 7; k <= i; k += 7)
            assert_ptr_equal(ppi_table_find(&table, entries[k].key), &entries[k]);
    }
    for (size_t i = 0; i < COUNT; i += 2)
        ppi_table_remove(&table, &entries[i]);
    for (size_t i = 0; i < COUNT; i++)
        assert_ptr_equal(ppi_table_find(&table, entries[i].key), i % 2 ? &entries[i] : NULL);
    size_t drained = 0;
    for (struct ppi_entry *entry; (entry = ppi_table_drain(&table)); drained++) {
        assert_null(ppi_table_find(&table, entry->key));
        ppi_table_remove(&table, entry);
    }
    assert_int_equal(drained, COUNT / 2);
    assert_null(ppi_table_find(&table, entries[1].key));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_addition_adds_one_bucket_at_most_and_loses_no_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
