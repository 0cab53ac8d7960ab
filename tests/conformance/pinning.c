/* pp_pin, and how often memory is registered with a device. */
#include <sys/mman.h>

#include "harness/region.h"

enum { SIZE = 1024 * 1024, SMALL_CHUNK = 16 * 1024, SMALL_CHUNKS = SIZE / SMALL_CHUNK };
enum { ROUNDS = 4, MOST_TRIALS = 8 };

static pp_action plain, placed;
static uint8_t *source, *landing;
static size_t chunk_size = SIZE;
static uint64_t seed;
static int arrived;

static bool registers_memory(void)
{
    return strstr(provider, "verbs") || strstr(provider, "ofi:");
}

HANDLER(check_chunks)
{
    assert_int_equal(parcel->status, PP_OK);
    for (size_t i = 0; i < parcel->chunk_count; i++)
        check_pattern(parcel->chunks[i].data, parcel->chunks[i].size, (uint64_t)arrived + i);
    arrived++;
}

PLACER(place_in_landing)
{
    for (size_t i = 0; i < parcel->chunk_count; i++)
        chunks[i].data = landing + i * chunks[i].size;
    return PP_OK;
}

static void start_with_actions(void)
{
    plain = action_named("plain", check_chunks);
    placed = action_named("placed", check_chunks);
    ok(pp_set_placer(port, placed, place_in_landing));
    start_linked();
}

static uint8_t *map_at(void *at, size_t size)
{
    void *data = mmap(at, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    assert_ptr_not_equal(data, MAP_FAILED);
    return data;
}

/* Rank 0 sends `size` bytes of `source` to rank 1, in chunks of `chunk_size`. */
static void post_source(pp_action action, size_t size, int *done)
{
    pp_chunk chunks[SMALL_CHUNKS];
    const size_t count = size / chunk_size;
    for (size_t i = 0; i < count; i++) {
        fill_pattern(source + i * chunk_size, chunk_size, seed + i);
        chunks[i] = (pp_chunk){source + i * chunk_size, chunk_size};
    }
    seed++;
    insist(port, pp_post(port, 1, action, NULL, 0, chunks, count, counting(done)));
}

static void move(pp_action action, size_t size)
{
    int done = 0;
    if (rank == 0) {
        post_source(action, size, &done);
        await(done == 1);
    }
    ok(pp_quiesce(port));
    meet_making_progress();
}

static void move_placed(void)
{
    move(placed, SIZE);
}

static void move_unplaced(void)
{
    move(plain, SIZE);
}

/* pp_post copies a body into a buffer of the library. */
static void move_body(void)
{
    if (rank == 0)
        post_numbered(port, 1, 100 * KIB, NULL, 0);
    ok(pp_quiesce(port));
}

static void sum_source(void)
{
    ok(pp_allreduce(port, source, SIZE / sizeof(uint64_t), PP_UINT64, PP_SUM));
}

static uint64_t rails_used(void)
{
    uint64_t count = 0;
    const char *name;
    for (int i = 0; (name = pp_counter_name(port, i)); i++)
        count += strncmp(name, "rma_bytes:", strlen("rma_bytes:")) == 0 && counter(name) > 0;
    return count;
}

/* The steady state begins once the links have their buffers, and each rail has been used. */
static void expect_in_steady_state(void (*round)(void), uint64_t most_for_each_rail)
{
    for (int trial = 0; trial < MOST_TRIALS; trial++) {
        const uint64_t before = counter("registrations");
        for (int i = 0; i < ROUNDS; i++)
            round();
        renew_deadline();
        uint64_t too_many =
            counter("registrations") - before > ROUNDS * most_for_each_rail * rails_used();
        ok(pp_allreduce(port, &too_many, 1, PP_UINT64, PP_SUM));
        meet_making_progress();
        if (too_many == 0)
            return;
    }
    fail_msg("there are still too many registrations, now %llu",
             (unsigned long long)counter("registrations"));
}

/* ---- Counts ---- */

/* Other users have a limit on locked memory, whose share for the cache may be too small. */
#define COUNTING_TEST(promise, ...) TEST(promise, .needs_root = true, __VA_ARGS__)

COUNTING_TEST(pp_alloc_memory_and_the_librarys_buffers_stay_registered, .ranks = 2)
{
    start_with_actions();
    ok(pp_alloc(port, 2 * SIZE, (void **)&source));
    landing = source + SIZE - 24;
    expect_in_steady_state(move_placed, 0);
    expect_in_steady_state(move_unplaced, 0);
    expect_in_steady_state(move_body, 0);
    expect_in_steady_state(sum_source, 0);
    assert_true(registers_memory() ? rank == 0 || counter("registrations") > 0
                                   : counter("registrations") == 0);
}

COUNTING_TEST(pinned_memory_stays_registered_until_it_is_unpinned, .ranks = 2)
{
    source = map_at(NULL, 2 * SIZE);
    landing = source + SIZE - 24;
    ok(pp_pin(port, source, 2 * SIZE));
    start_with_actions();
    expect_in_steady_state(move_placed, 0);

    /* A stale registration would move the old pages. */
    ok(pp_unpin(port, source, 2 * SIZE));
    map_at(source, 2 * SIZE);
    const uint64_t before = counter("registrations");
    move_placed();
    assert_true(!registers_memory() || rank == 0 || counter("registrations") > before);
    map_at(source, 2 * SIZE);
    ok(pp_pin(port, source, 2 * SIZE));
    expect_in_steady_state(move_placed, 0);
}

COUNTING_TEST(other_memory_is_registered_once_for_a_parcel_of_many_stripes, .ranks = 2,
              .settings = "min_stripe_size=128K")
{
    start_with_actions();
    source = landing = map_at(NULL, SIZE);
    expect_in_steady_state(move_placed, 1);
}

static struct region region;

static void put_and_get(void)
{
    if (rank == 0) {
        fill_pattern(source, SIZE, ++seed);
        ok(put_now(&region.of[1], 0, source, SIZE));
        memset(source, 0, SIZE);
        ok(get_now(&region.of[1], 0, source, SIZE));
        check_pattern(source, SIZE, seed);
    }
    meet_making_progress();
}

COUNTING_TEST(puts_and_gets_register_pinned_memory_once_and_other_memory_once_each, .ranks = 2,
              .settings = "min_stripe_size=128K")
{
    start_with_actions();
    open_region(&region, FROM_MALLOC, SIZE, PP_READ | PP_WRITE, NULL, NULL);
    source = map_at(NULL, SIZE);
    expect_in_steady_state(put_and_get, 2);
    ok(pp_pin(port, source, SIZE));
    expect_in_steady_state(put_and_get, 0);
    ok(pp_unpin(port, source, SIZE));
    close_region(&region);
}

COUNTING_TEST(small_chunks_are_packed_where_registering_is_costly, .ranks = 2)
{
    start_with_actions();
    source = landing = map_at(NULL, SIZE);
    chunk_size = SMALL_CHUNK;
    expect_in_steady_state(move_unplaced, 0);
    expect_in_steady_state(move_placed, 0);
    const uint64_t stripes = counter("stripes");
    move_placed();
    /* The stand-in for efa writes at most 9,000 bytes at a time. */
    if (registers_memory() && !strstr(provider, "strict-efa"))
        assert_in_range(counter("stripes") - stripes, rank, SMALL_CHUNKS / 8);
}

/* No byte is in a frame, so only a copy into a registered buffer is left at either end. */
TEST(parcel_of_64_kib_goes_by_rma, .ranks = 2, .provider = "verbs")
{
    start_with_actions();
    source = landing = map_at(NULL, SIZE);
    chunk_size = 64 * KIB;
    const uint64_t in_frames = counter("frame_bytes"), by_rma = counter("rma_bytes");
    move(placed, chunk_size);
    if (rank == 0)
        send_numbered(port, 1, chunk_size);
    ok(pp_quiesce(port));
    assert_int_equal(counter("rma_bytes") - by_rma, 2 * chunk_size);
    assert_in_range(counter("frame_bytes") - in_frames, 0, 8 * KIB);
}

/* ---- pp_pin and pp_unpin ---- */

TEST(pinned_ranges_overlap_and_each_is_unpinned_as_it_was_pinned, .ranks = 1)
{
    static uint8_t bytes[100];
    ok(pp_pin(port, bytes, 60));
    ok(pp_pin(port, bytes + 40, 60));
    ok(pp_pin(port, bytes, 60));
    ok(pp_pin(port, NULL, 0));
    fails(PP_ERR_ARGUMENT, "range of memory", pp_pin(port, NULL, 1));
    fails(PP_ERR_ARGUMENT, "range of memory", pp_pin(port, bytes, SIZE_MAX));
    fails(PP_ERR_ARGUMENT, "given to pp_pin", pp_unpin(port, bytes, 100));
    start();
    ok(pp_unpin(port, bytes, 60));
    ok(pp_unpin(port, bytes, 60));
    fails(PP_ERR_ARGUMENT, "given to pp_pin", pp_unpin(port, bytes, 60));
}

DONE(unpin_source)
{
    ok(pp_unpin(lane, source, SIZE));
    ++*(int *)user;
}

TEST(memory_cannot_be_unpinned_while_a_transfer_on_any_lane_uses_it, .ranks = 2,
     .settings = "lanes=2")
{
    start_with_actions();
    source = map_at(NULL, SIZE);
    ok(pp_pin(port, source, SIZE));
    int done = 0;
    if (rank == 0) {
        fill_pattern(source, SIZE, 0);
        pause_background_thread();
        insist(port, pp_post(port, 1, plain, NULL, 0, &(pp_chunk){source, SIZE}, 1,
                             (pp_done){unpin_source, &done}));
        fails(PP_ERR_STATE, "a transfer is using", pp_unpin(pp_lane(port, 1), source, SIZE));
        resume_background_thread();
        await(done == 1);
    }
    ok(pp_quiesce(port));
    assert_int_equal(arrived, rank);
}
