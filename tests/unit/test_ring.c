/* The ring under the shm and self providers. */
#include "providers/common/ring.h"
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

static void two_parts_make_one_entry_wherever_they_meet(void **state)
{
    (void)state;
    uint8_t content[3 * PPI_CACHE_LINE];
    for (size_t size = 0; size <= sizeof content; size++) {
        for (size_t front = 0; front <= size; front++) {
            for (size_t i = 0; i < size; i++)
                content[i] = (uint8_t)(i + size + front);
            assert_true(
                ppi_ring_write(&writer, DATA, content, front, content + front, size - front));
            expect_entry(content, size);
        }
    }
}

static void slots_run_out_with_the_room_and_come_back(void **state)
{
    (void)state;
    for (int lap = 0; lap < 3; lap++) {
        uint64_t written = 0;
        for (uint64_t *slot; (slot = ppi_ring_slot(&writer)); written++) {
            *slot = written;
            ppi_ring_publish(&writer, DATA, sizeof *slot);
        }
        assert_in_range(written, SIZE * 7 / 8 / PPI_CACHE_LINE, SIZE / PPI_CACHE_LINE - 1);
        for (uint64_t i = 0; i < written; i++)
            expect_entry(&i, sizeof i);
    }
}

static void only_one_line_of_the_kind_is_read_as_a_line(void **state)
{
    (void)state;
    const uint8_t content[PPI_RING_LINE + 1] = {0};
    struct ppi_ring_entry entry;
    assert_false(ppi_ring_read_line(&reader, DATA, &entry));
    assert_true(ppi_ring_write(&writer, DATA, NULL, 0, content, PPI_RING_LINE));
    assert_true(ppi_ring_write(&writer, DATA, NULL, 0, content, sizeof content));
    assert_false(ppi_ring_read_line(&reader, DATA + 1, &entry));
    assert_false(ppi_ring_read_line(&reader, DATA - 1, &entry));
    assert_true(ppi_ring_read_line(&reader, DATA, &entry));
    assert_int_equal(entry.size, PPI_RING_LINE);
    assert_false(ppi_ring_read_line(&reader, DATA, &entry));
    expect_entry(content, sizeof content);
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

/* After 64 TiB, where the word that marks an entry ready is 0. */
static void zeros_pass_for_no_entry_where_the_stamp_wraps(void **state)
{
    (void)state;
    consumed = writer.position = reader.position = (UINT64_C(1) << 46) - 2 * (size_t)PPI_CACHE_LINE;
    for (uint64_t i = 0; i < 3; i++) {
        assert_true(ppi_ring_write(&writer, DATA, &i, sizeof i, NULL, 0));
        expect_entry(&i, sizeof i);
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
        cmocka_unit_test_setup(two_parts_make_one_entry_wherever_they_meet, reset),
        cmocka_unit_test_setup(slots_run_out_with_the_room_and_come_back, reset),
        cmocka_unit_test_setup(only_one_line_of_the_kind_is_read_as_a_line, reset),
        cmocka_unit_test_setup(old_payload_never_passes_for_an_entry, reset),
        cmocka_unit_test_setup(zeros_pass_for_no_entry_where_the_stamp_wraps, reset),
        cmocka_unit_test_setup(an_entry_that_runs_past_the_end_is_refused, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
