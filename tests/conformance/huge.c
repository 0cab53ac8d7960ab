/* A size that does not fit 32 bits. */
#include "harness/group.h"

TEST(parcel_of_4_gib_and_a_byte_arrives_in_its_turn, .ranks = UP_TO(2), .memory = 9 * GIB)
{
    /* An emulator gets a size that is merely above its device's largest message. */
    const size_t size = (is_small ? 32 * MIB : 4 * GIB) + 1;
    start();
    if (rank == 0) {
        send_numbered(port, last, 8);
        post_numbered(port, last, 0, &size, 1);
        send_numbered(port, last, 8);
    }
    if (rank == last) {
        await(traffic->handled == 3);
        assert_int_equal(traffic->bytes, 8 + size + 8);
    }
}

enum { MARK_STRIDE = 4093 };

static void mark(uint8_t *data, size_t size, int factor)
{
    for (size_t i = (size - 1) % MARK_STRIDE; i < size; i += MARK_STRIDE)
        data[i] = (uint8_t)(i % 251 * (size_t)factor);
}

static void check_marks(const uint8_t *data, size_t size, int factor)
{
    for (size_t i = (size - 1) % MARK_STRIDE; i < size; i += MARK_STRIDE)
        if (data[i] != (uint8_t)(i % 251 * (size_t)factor))
            fail_msg("byte %zu is wrong", i);
}

TEST(collectives_work_past_2_gib, .ranks = 2, .memory = 5 * GIB)
{
    const size_t size = (is_small ? 16 * MIB : 2 * GIB) + 6, half = size / 2;
    uint8_t *data = calloc(size, 1);
    start();
    pp_group *group = group_of_first(2, 0);
    mark(data, size, 1 + rank);
    ok(collect(pp_post_allreduce, group, data, data, size, PP_UINT8, PP_SUM));
    check_marks(data, size, 3);
    renew_deadline();
    ok(collect(pp_post_reduce, group, 1, data, data, size, PP_INT8, PP_SUM));
    ok(collect(pp_post_broadcast, group, 1, data, size));
    check_marks(data, size, 6);
    renew_deadline();
    ok(collect(pp_post_reduce_scatter, group, data, data + (size_t)rank * half, half, PP_UINT8,
               PP_SUM));
    ok(collect(pp_post_allgather, group, data + (size_t)rank * half, data, half));
    check_marks(data, size, 12);
    mark(data, size, 1 + rank);
    const pp_chunk none[2] = {{0}}, to_1[2] = {{0}, {data, size}}, from_0[2] = {{data, size}};
    ok(collect(pp_post_alltoall, group, rank == 0 ? to_1 : none, rank == 1 ? from_0 : none));
    check_marks(data, size, 1);
    free(data);
}
