/* A packed payload's list of chunks is believed only where it agrees with the announcement. */
#include "core/parcels/receive/arrival.h"
#include "tests/test.h"

enum { COPIED = 16, BORROWED = 128, SOME_ADDRESS = 4096 };

/* A parcel is announced with a copied chunk and a borrowed one. Its packed payload gives them these
 * sizes. */
static pp_status unpack(uint64_t copied, uint64_t borrowed)
{
    static pp_port lane;
    static struct ppi_peer peer = {.lane = &lane};
    const struct ppi_chunk_entry entries[] = {{copied, 0}, {borrowed, SOME_ADDRESS}};
    const struct ppi_announcement announced = {.payload_size = COPIED + BORROWED,
                                               .packed_size = sizeof entries + COPIED,
                                               .landing_size = BORROWED,
                                               .chunk_count = 2,
                                               .offer = 1};
    assert_true(ppi_announcement_is_valid(&announced));
    struct ppi_arrival *arrival = ppi_arrival_new(&peer, NULL, &announced);
    arrival->packed = ppi_pool_take(&lane.pool, announced.packed_size);
    ppi_arrival_fill(arrival, (const uint8_t *)entries, sizeof entries);

    const pp_status status = ppi_arrival_unpack(arrival);
    assert_int_equal(arrival->parcel.chunk_count, status == PP_OK ? 2 : 0);
    ppi_arrival_free(arrival, NULL);
    return status;
}

static void chunks_as_announced_are_taken(void **state)
{
    (void)state;
    assert_int_equal(unpack(COPIED, BORROWED), PP_OK);
}

static void chunks_that_miss_the_payloads_size_are_refused(void **state)
{
    (void)state;
    assert_int_equal(unpack(COPIED - 1, BORROWED), PP_ERR_PROVIDER);
    assert_int_equal(unpack(COPIED, BORROWED - 1), PP_ERR_PROVIDER);
    assert_int_equal(unpack(COPIED, BORROWED + 1), PP_ERR_PROVIDER);
}

static void chunk_past_its_room_is_refused_though_the_sum_is_right(void **state)
{
    (void)state;
    assert_int_equal(unpack(COPIED + 1, BORROWED - 1), PP_ERR_PROVIDER);
    assert_int_equal(unpack(COPIED - 1, BORROWED + 1), PP_ERR_PROVIDER);
    assert_int_equal(unpack(UINT64_MAX, COPIED + BORROWED + 1), PP_ERR_PROVIDER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_as_announced_are_taken),
        cmocka_unit_test(chunks_that_miss_the_payloads_size_are_refused),
        cmocka_unit_test(chunk_past_its_room_is_refused_though_the_sum_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
