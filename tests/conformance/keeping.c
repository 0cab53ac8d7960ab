/* A kept parcel outlives its handler, until it is released. */
#include "harness/harness.h"

enum { MOST = 2000 };
#define MANY SCALED(MOST)

static const pp_parcel *_Atomic kept[MOST];

HANDLER(keep_it)
{
    const pp_parcel *copy;
    ok(pp_keep(lane, parcel, &copy));
    kept[traffic->handled - 1] = copy;
}

static void start_and_pass_many(pp_handler then)
{
    traffic->then = then;
    start();
    for (int i = 0; rank == 0 && i < MANY; i++)
        send_random(port, last);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank == last ? MANY : 0);
}

static void check_and_release(int index)
{
    check_numbered(kept[index], (uint64_t)index);
    pp_release(port, kept[index]);
}

TEST(kept_parcels_stay_intact_under_later_traffic, .ranks = UP_TO(2))
{
    start_and_pass_many(keep_it);
    for (int i = MANY - 1; rank == last && i >= 0; i--)
        check_and_release(i);
}

TEST(kept_parcels_hold_up_no_traffic_in_the_smallest_queues, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES)
{
    start_and_pass_many(keep_it);
    for (int i = 0; rank == last && i < MANY; i++)
        check_and_release(i);
}

THREAD(release_each_as_it_comes)
{
    for (int i = 0; i < MANY; i++) {
        while (!kept[i])
            pause_ms(1);
        check_and_release(i);
    }
    return NULL;
}

TEST(another_thread_releases_while_the_lane_is_busy, .ranks = UP_TO(2))
{
    if (rank != last) {
        start_and_pass_many(NULL);
        return;
    }
    pthread_t thread = spawn(release_each_as_it_comes, NULL);
    start_and_pass_many(keep_it);
    join(thread);
}

HANDLER(keep_twice_and_release_once)
{
    const pp_parcel *first;
    ok(pp_keep(lane, parcel, &first));
    keep_it(lane, traffic->handled % 2 ? parcel : first, user);
    pp_release(lane, first);
    pp_release(lane, NULL);
}

TEST(each_keep_has_its_own_release, .ranks = UP_TO(2))
{
    start_and_pass_many(keep_twice_and_release_once);
    for (int i = 0; rank == last && i < MANY; i++)
        check_and_release(i);
}

HANDLER(release_at_once)
{
    const pp_parcel *copy;
    ok(pp_keep(lane, parcel, &copy));
    pp_release(lane, copy);
    check_numbered(parcel, traffic->handled - 1);
}

TEST(parcel_released_early_lives_until_its_handler_returns, .ranks = UP_TO(2))
{
    start_and_pass_many(release_at_once);
}

HANDLER(release_twice)
{
    const pp_parcel *copy;
    ok(pp_keep(lane, parcel, &copy));
    pp_release(lane, copy);
    pp_release(lane, copy);
    check_numbered(parcel, traffic->handled - 1);
}

TEST(release_too_many_takes_no_parcel_from_its_handler, .ranks = UP_TO(2))
{
    start_and_pass_many(release_twice);
}

HANDLER(keep_in_place)
{
    keep_it(lane, parcel, user);
    const pp_parcel *copy = kept[traffic->handled - 1];
    if (parcel->chunk_count > 0)
        assert_ptr_equal(copy->chunks[0].data, parcel->chunks[0].data);
    else
        assert_ptr_equal(copy->data, parcel->data);
}

/* They are never released, so under AddressSanitizer this also shows that pp_close frees them. */
TEST(large_parts_are_kept_without_a_copy, .ranks = UP_TO(2))
{
    traffic->then = keep_in_place;
    start();
    if (rank == 0) {
        send_numbered(port, last, 2 * MIB);
        post_chunk(port, last, 2 * MIB);
    }
    if (rank == last)
        await(traffic->handled == 2);
    kept[0] = kept[1] = NULL;
}

static char landing[3 * MIB];

PLACER(place_in_landing)
{
    assert_in_range(chunks[0].size, 0, sizeof landing);
    chunks[0].data = *context = landing;
    return PP_OK;
}

TEST(placed_chunks_of_a_kept_parcel_stay_the_programs, .ranks = UP_TO(2))
{
    traffic->then = keep_in_place;
    start();
    ok(pp_set_placer(port, numbered, place_in_landing));
    for (int i = 0; i < (int)COUNT_OF(size_by_path); i++) {
        if (rank == 0)
            post_chunk(port, last, size_by_path[i]);
        if (rank == last) {
            await(kept[i]);
            assert_ptr_equal(kept[i]->chunks[0].data, landing);
            assert_ptr_equal(kept[i]->context, landing);
            check_and_release(i);
        }
        meet_making_progress();
    }
}
