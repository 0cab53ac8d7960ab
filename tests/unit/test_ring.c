/* The ring under the shm and self providers. */
#include "providers/ring.h"
#include "tests/test.h"

enum { SIZE = 4096, DATA = PPI_RING_SKIP + 1 };

static _Alignas(PPI_CACHE_LINE) uint8_t bytes[SIZE];
static _Atomic uint64_t consumed;
static struct ppi_ring writer, reader;

static int reset(void **state)
{
    (void)state;
    memset(bytes, 0, sizeof bytes);
    consumed = 0;
    writer = reader = (struct ppi_ring){.bytes = bytes, .size = SIZE, .consumed = &consumed};
    return 0;
}

static void expect_entry(const void *content, size_t size)
{
    struct ppi_ring_entry entry;
    do {
        assert_false(ppi_ring_is_empty(&reader));
        assert_true(ppi_ring_read(&reader, &entry));
    } while (entry.kind == PPI_RING_SKIP);
    assert_int_equal(entry.size, size);
    assert_memory_equal(entry.bytes, content, size);
    ppi_ring_free_space(&reader);
}

static void a_full_ring_refuses_and_loses_nothing(void **state)
{
    (void)state;
    uint64_t written = 0;
    while (ppi_ring_write(&writer, DATA, &written, sizeof written, NULL, 0))
        written++;
    assert_int_equal(written, SIZE / PPI_CACHE_LINE - 1);
    for (uint64_t i = 0; i < written; i++)
        expect_entry(&i, sizeof i);
    assert_true(ppi_ring_is_empty(&reader));
    assert_true(ppi_ring_has_room(&writer, SIZE / 4));
}

/* Each line of payload opens with the very word that would mark it ready some laps later. */
static void old_payload_never_passes_for_an_entry(void **state)
{
    (void)state;
    uint64_t payload[SIZE / 4 / sizeof(uint64_t)], random = 1;
    for (int round = 0; round < 100000; round++) {
        random = random * UINT64_C(6364136223846793005) + 1;
        size_t size = round / 200 % 2 ? 8 : (random >> 33) % (sizeof payload + 1);
        uint64_t start = writer.position, to_end = SIZE - ppi_ring_offset(&writer);
        start += (ppi_ring_span(size) > to_end ? to_end : 0) + SIZE * (1 + (random >> 62));
        for (size_t i = 0; i < sizeof payload / sizeof *payload; i++)
            payload[i] = ppi_ring_stamp(start + PPI_RING_WORD + i * sizeof *payload);

        assert_true(ppi_ring_write(&writer, DATA, NULL, 0, payload, size));
        expect_entry(payload, size);
        assert_true(ppi_ring_is_empty(&reader));
    }
}

static void an_entry_that_runs_past_the_end_is_refused(void **state)
{
    (void)state;
    ppi_ring_publish(&writer, DATA, SIZE);
    assert_false(ppi_ring_is_empty(&reader));
    assert_false(ppi_ring_read(&reader, &(struct ppi_ring_entry){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_full_ring_refuses_and_loses_nothing, reset),
        cmocka_unit_test_setup(old_payload_never_passes_for_an_entry, reset),
        cmocka_unit_test_setup(an_entry_that_runs_past_the_end_is_refused, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
