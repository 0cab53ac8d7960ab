/* A size that does not fit 32 bits. */
#include "harness/harness.h"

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
