/* Packed records come back as they were, and cost only the bytes that differ. */
#include <stdlib.h>
#include <string.h>

#include "base/packed.h"
#include "tests/test.h"

enum { COUNT = 300, SIZE = 24 };

static uint8_t records[COUNT][SIZE];

static void check(size_t count, size_t differing)
{
    struct ppi_packed packed;
    assert_true(ppi_pack(&packed, records, count, SIZE));
    assert_int_equal(packed.place_count, differing);
    for (size_t index = 0; index < count; index++)
        for (size_t offset = 0; offset < SIZE; offset++)
            for (size_t size = 1; offset + size <= SIZE; size++) {
                uint8_t part[SIZE + 1] = {0};
                ppi_unpack(&packed, index, offset, size, part);
                assert_memory_equal(part, &records[index][offset], size);
                assert_int_equal(part[size], 0);
            }
    ppi_packed_free(&packed);
}

static void every_range_of_every_record_comes_back(void **state)
{
    (void)state;
    memset(records, 0x5a, sizeof records);
    check(COUNT, 0);
    for (size_t index = 0; index < COUNT; index++)
        records[index][0] = records[index][7] = (uint8_t)index;
    check(1, 0);
    check(COUNT, 2);
    records[COUNT - 1][SIZE - 1] = 0;
    check(COUNT, 3);
    memset(records[1], 0xff, SIZE);
    check(COUNT, SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_range_of_every_record_comes_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
