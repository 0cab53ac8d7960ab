/* Parcels of every size and shape arrive once, intact and in order. */
#include "harness/harness.h"

/* Rank 0 gives each size to `send`; the last rank must get exactly those bytes. */
static void pass_sizes(void (*send)(pp_port *, int, size_t), const size_t *sizes, size_t count)
{
    start();
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (rank == 0)
            send(port, last, sizes[i]);
        bytes += sizes[i];
    }
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank == last ? count : 0);
    assert_int_equal(traffic->bytes, rank == last ? bytes : 0);
}

static void post_body(pp_port *lane, int to, size_t size)
{
    post_numbered(lane, to, size, NULL, 0);
}

static void post_bare_chunk(pp_port *lane, int to, size_t size)
{
    post_numbered(lane, to, 0, &size, 1);
}

static void pass_each_size_to_two_frames(void (*send)(pp_port *, int, size_t))
{
    static size_t sizes[8 * KIB + 100];
    size_t count = 0;
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        bool is_near_an_edge = (size + 128) % (4 * KIB) < 256;
        if (is_near_an_edge || size % 100 < SCALED(100))
            sizes[count++] = size;
    }
    pass_sizes(send, sizes, count);
}

/* A small parcel follows each large one, and would overtake it if it could. */
static void pass_sizes_around_powers_of_two(void (*send)(pp_port *, int, size_t))
{
    size_t sizes[64], count = 0;
    for (size_t power = 8 * KIB; power <= SCALED(16 * MIB); power *= 2) {
        sizes[count++] = power - 1;
        sizes[count++] = power;
        sizes[count++] = power + 1;
        sizes[count++] = 8;
    }
    pass_sizes(send, sizes, count);
}

TEST(each_size_to_two_frames_arrives_when_sent, .ranks = UP_TO(2))
{
    pass_each_size_to_two_frames(send_numbered);
}

TEST(each_size_to_two_frames_arrives_as_a_posted_body, .ranks = UP_TO(2))
{
    pass_each_size_to_two_frames(post_body);
}

TEST(each_size_to_two_frames_arrives_as_a_chunk, .ranks = UP_TO(2))
{
    pass_each_size_to_two_frames(post_bare_chunk);
}

TEST(each_size_to_two_frames_arrives_with_nothing_eager, .ranks = UP_TO(2),
     .settings = "rendezvous_threshold=4K")
{
    pass_each_size_to_two_frames(send_numbered);
}

TEST(large_sizes_arrive_when_sent, .ranks = UP_TO(2))
{
    pass_sizes_around_powers_of_two(send_numbered);
}

TEST(large_sizes_arrive_as_a_posted_body, .ranks = UP_TO(2))
{
    pass_sizes_around_powers_of_two(post_body);
}

TEST(large_sizes_arrive_as_a_chunk, .ranks = UP_TO(2))
{
    pass_sizes_around_powers_of_two(post_bare_chunk);
}

TEST(large_sizes_arrive_through_the_smallest_queues, .ranks = UP_TO(2), .settings = SMALLEST_QUEUES)
{
    pass_sizes_around_powers_of_two(post_bare_chunk);
}

TEST(large_sizes_arrive_with_the_highest_threshold, .ranks = UP_TO(2),
     .settings = "rendezvous_threshold=1T")
{
    pass_sizes_around_powers_of_two(send_numbered);
}

static size_t chunks_seen;

HANDLER(add_up_chunks)
{
    assert_null(parcel->context);
    chunks_seen += parcel->chunk_count;
}

TEST(null_stands_for_no_bytes, .ranks = UP_TO(2))
{
    traffic->then = add_up_chunks;
    start_linked();
    const pp_chunk nothing[3] = {0};
    if (rank == 0) {
        ok(pp_post(port, last, numbered, NULL, 0, nothing, 3, (pp_done){0}));
        ok(pp_post(port, last, numbered, NULL, 0, NULL, 0, (pp_done){0}));
        ok(pp_send(port, last, numbered, NULL, 0));
    }
    if (rank == last) {
        await(traffic->handled == 3);
        assert_int_equal(traffic->bytes, 0);
        assert_int_equal(chunks_seen, 3);
    }
}

TEST(parcels_of_10000_chunks_arrive, .ranks = UP_TO(2))
{
    static size_t sizes[10000];
    const size_t limits[] = {1, 2, 64, SCALED(5000)};
    traffic->then = add_up_chunks;
    start();
    for (size_t round = 0; rank == 0 && round < COUNT_OF(limits); round++) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            sizes[i] = random_below(limits[round]);
        post_numbered(port, last, 24, sizes, COUNT_OF(sizes));
    }
    if (rank == last) {
        await(traffic->handled == COUNT_OF(limits));
        assert_int_equal(chunks_seen, COUNT_OF(limits) * COUNT_OF(sizes));
    }
}

TEST(each_count_of_chunks_arrives_as_their_sizes_outgrow_a_frame, .ranks = UP_TO(2))
{
    size_t sizes[600];
    start();
    for (size_t count = 0; rank == 0 && count < COUNT_OF(sizes); count++) {
        sizes[count] = count % 3;
        post_numbered(port, last, count % 16, sizes, count);
    }
    if (rank == last)
        await(traffic->handled == COUNT_OF(sizes));
}

TEST(any_body_goes_with_any_chunks, .ranks = UP_TO(2))
{
    const size_t sizes[] = {0, 1, FRAME_BODY - 8, FRAME_BODY, 5000, SCALED(MIB) + 1};
    const size_t count = COUNT_OF(sizes);
    start();
    for (size_t i = 0; rank == 0 && i < count * count * count; i++) {
        const size_t chunk_sizes[] = {sizes[i % count], sizes[i / count % count]};
        post_numbered(port, last, sizes[i / count / count], chunk_sizes, 2);
    }
    if (rank == last)
        await(traffic->handled == count * count * count);
}

TEST(two_ranks_send_each_other_64_mib_at_once, .ranks = UP_TO(2))
{
    start();
    meet();
    send_numbered(port, last - rank, SCALED(64 * MIB));
    await(traffic->handled == 1);
    assert_int_equal(traffic->bytes, SCALED(64 * MIB));
}

static void pass_random_parcels_among_all(void)
{
    const int rounds = SCALED(1000);
    start();
    for (int i = 0; i < rounds * ranks; i++)
        send_random(port, i % ranks);
    ok(pp_quiesce(port));
    for (int source = 0; source < ranks; source++)
        assert_int_equal(traffic->next_from[source], rounds);
}

TEST(random_parcels_keep_their_order, .ranks = UP_TO(4))
{
    pass_random_parcels_among_all();
}

TEST(random_parcels_keep_their_order_in_the_smallest_queues, .ranks = UP_TO(4),
     .settings = SMALLEST_QUEUES)
{
    pass_random_parcels_among_all();
}

TEST(random_parcels_keep_their_order_without_coalescing, .ranks = UP_TO(4),
     .settings = "coalesce=off")
{
    pass_random_parcels_among_all();
}

/* Runs of each size about a cache line's, which end anywhere in their frames. */
static void send_runs_of_short_parcels(void)
{
    uint64_t sent = 0;
    start_linked();
    for (size_t size = 0; size <= 72; size++)
        for (size_t left = size % 8 == 1 ? 2500 : size % 7 + 1; left > 0; left--, sent++)
            if (rank == 0)
                send_numbered(port, last, size);
    if (rank == last) {
        pause_ms(5);
        await(traffic->handled == sent);
    }
}

TEST(runs_of_short_parcels_arrive_whole, .ranks = UP_TO(2))
{
    send_runs_of_short_parcels();
}

TEST(short_parcels_that_leave_alone_may_fill_the_link, .ranks = UP_TO(2),
     .settings = "coalesce=off credit_window=256M")
{
    send_runs_of_short_parcels();
}

TEST(random_parcels_keep_their_order_between_ranks_set_up_differently, .ranks = 4)
{
    const char *settings[] = {SMALLEST_QUEUES, "rendezvous_threshold=0 coalesce=off",
                              "rendezvous_threshold=1M credit_window=8M", NULL};
    close_port();
    ok(pp_open(settings[rank], &port));
    pass_random_parcels_among_all();
}
