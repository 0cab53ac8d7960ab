/* Puts and gets. */
#include <unistd.h>

#include "harness/region.h"

static const size_t sizes[] = {
    0, 1, 8, 9, 64, 65, 129, FRAME_ACCESS, FRAME_ACCESS + 1, 2 * FRAME_ACCESS, 70001, 2 * MIB + 3};

static void put_and_get_every_size(enum memory memory)
{
    struct region region;
    const size_t most = sizes[COUNT_OF(sizes) - 1], margin = 100;
    open_region(&region, memory, most + 2 * margin, PP_READ | PP_WRITE, NULL, NULL);
    uint8_t *local = allocate(region.size);
    const pp_remote *next = &region.of[(rank + 1) % ranks];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const size_t size = sizes[i], offset = margin - i;
        fill_pattern(local + 1, size, i);
        ok(put_now(next, offset, local + 1, size));
        /* Outside the library, so that nothing but `done` vouches for the bytes. */
        meet_making_progress();
        check_zeros(region.data, offset);
        check_pattern(region.data + offset, size, i);
        check_zeros(region.data + offset + size, margin);

        memset(local, 0, size + 4);
        ok(get_now(next, offset, local + 3, size));
        check_pattern(local + 3, size, i);
        assert_true(local[2] == 0 && local[3 + size] == 0);
        meet_making_progress();
        memset(region.data + offset, 0, size);
        meet();
    }
    free(local);
    close_region(&region);
}

TEST(put_and_get_move_every_size_and_nothing_else, .ranks = UP_TO(3))
{
    start();
    put_and_get_every_size(FROM_MALLOC);
    put_and_get_every_size(FROM_PP_ALLOC);
}

TEST(put_and_get_work_with_the_smallest_queues, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES " rendezvous_threshold=1 max_backlog=0 max_parcel_size=1")
{
    ok(pp_start(port));
    put_and_get_every_size(FROM_MALLOC);
}

TEST(put_within_its_own_region_may_overlap, .ranks = UP_TO(1))
{
    struct region region;
    const size_t size = 20000, shift = 16;
    start();
    open_region(&region, FROM_MALLOC, size + shift, PP_READ | PP_WRITE, NULL, NULL);
    fill_pattern(region.data, size, 1);
    ok(put_now(&region.of[rank], shift, region.data, size));
    check_pattern(region.data + shift, size, 1);
    close_region(&region);
}

TEST(empty_region_takes_empty_accesses, .ranks = UP_TO(2))
{
    start();
    pp_remote mine, all[2];
    ok(pp_expose(port, NULL, 0, PP_READ | PP_WRITE, NULL, NULL, &mine));
    ok(pp_allgather(port, &mine, all, sizeof mine));
    ok(put_now(&all[last - rank], 0, NULL, 0));
    ok(get_now(&all[last - rank], 0, NULL, 0));
    fails(PP_ERR_ACCESS, "outside", put_now(&all[last - rank], 0, "", 1));
    fails(PP_ERR_ACCESS, "outside", put_now(&all[last - rank], 1, NULL, 0));
}

TEST(quiesce_waits_for_accesses_with_no_done, .ranks = UP_TO(3))
{
    enum { WORDS = 5000 };
    start();
    for (enum memory memory = FROM_MALLOC; memory <= FROM_PP_ALLOC; memory++) {
        struct region region;
        const size_t small = WORDS * sizeof(uint64_t);
        open_region(&region, memory, small + 2 * MIB, PP_READ | PP_WRITE, NULL, NULL);
        fill_pattern(region.data + small + MIB, MIB, 2);
        uint8_t *local = allocate(2 * MIB);
        fill_pattern(local, MIB, 1);
        ok(pp_barrier(port));

        const pp_remote *next = &region.of[(rank + 1) % ranks];
        ok(pp_put(port, next, small, local, MIB, NO_DONE));
        ok(pp_get(port, next, small + MIB, local + MIB, MIB, NO_DONE));
        /* A small put has copied its bytes on return, even if it has to wait. */
        for (uint64_t i = 0; i < WORDS; i++)
            insist(port, pp_put(port, next, i * sizeof i, &i, sizeof i, NO_DONE));
        ok(pp_quiesce(port));
        for (uint64_t i = 0; i < WORDS; i++)
            assert_int_equal(((uint64_t *)(void *)region.data)[i], i);
        check_pattern(region.data + small, MIB, 1);
        check_pattern(local + MIB, MIB, 2);
        free(local);
        close_region(&region);
    }
}

TEST(small_puts_share_frames, .ranks = 2)
{
    start_linked();
    struct region region;
    open_region(&region, FROM_MALLOC, 8, PP_WRITE, NULL, NULL);
    uint64_t frames = counter("frames_sent");
    for (uint64_t i = 0; i < 10000; i++)
        insist(port, pp_put(port, &region.of[1 - rank], 0, &i, sizeof i, NO_DONE));
    ok(pp_flush(port));
    assert_in_range(counter("frames_sent") - frames, 1, 2000);
    close_region(&region);
}

TEST(access_to_a_rank_that_makes_no_progress_gets_again_and_then_room, .ranks = 2)
{
    start_linked();
    struct region region;
    open_region(&region, FROM_MALLOC, 8, PP_READ, NULL, NULL);
    meet_making_progress();
    int accepted = 0, done = 0;
    uint64_t word;
    while (rank == 0 && pp_get(port, &region.of[1], 0, &word, 8, counting(&done)) == PP_OK)
        assert_in_range(++accepted, 1, 10000);
    if (rank == 0)
        fails(PP_AGAIN, "make progress", pp_get(port, &region.of[1], 0, &word, 8, NO_DONE));
    meet();
    if (rank == 0)
        insist(port, pp_get(port, &region.of[1], 0, &word, 8, NO_DONE));
    close_region(&region);
    assert_int_equal(done, accepted);
}

enum { FROM_CALLBACK = 3000 };
static struct region target;
static uint8_t sources[2][FRAME_ACCESS + 1];
static int callback_puts;

HANDLER(put_many)
{
    for (size_t i = 0; i < FROM_CALLBACK; i++)
        ok(pp_put(lane, &target.of[parcel->source], 0, sources[0], i % 100 ? 8 : sizeof *sources,
                  counting(&callback_puts)));
}

TEST(callback_queues_any_number_of_accesses, .ranks = UP_TO(2))
{
    pp_action action = action_named("put many", put_many);
    start();
    open_region(&target, FROM_MALLOC, sizeof *sources, PP_WRITE, NULL, NULL);
    ok(pp_barrier(port));
    ok(pp_send(port, last - rank, action, NULL, 0));
    close_region(&target);
    assert_int_equal(callback_puts, FROM_CALLBACK);
}

static bool has_got;

DONE(note_got)
{
    ok(status);
    has_got = true;
}

PLACER(place_once_got)
{
    static bool has_asked;
    if (!has_asked)
        ok(pp_get(lane, &target.of[0], 0, sources[0], 8, (pp_done){note_got, NULL}));
    has_asked = true;
    chunks[0].data = sources[1];
    return has_got ? PP_OK : PP_AGAIN;
}

TEST(get_is_answered_while_the_owners_parcels_are_stuck, .ranks = 2, .settings = SMALLEST_QUEUES)
{
    static int placed;
    pp_action action;
    ok(pp_register(port, "placed", count_into, &placed, &action));
    ok(pp_set_placer(port, action, place_once_got));
    start();
    open_region(&target, FROM_MALLOC, 8, PP_READ, NULL, NULL);
    ok(pp_barrier(port));
    for (int i = 0; rank == 0 && i < 50; i++)
        insist(port, pp_post(port, 1, action, NULL, 0, &(pp_chunk){sources[0], 3000}, 1, NO_DONE));
    close_region(&target);
    assert_int_equal(placed, rank == 1 ? 50 : 0);
}

TEST(remote_can_be_passed_on, .ranks = 3)
{
    start();
    static uint8_t bytes[10000];
    pp_remote remote = {{0}};
    if (rank == 0)
        ok(pp_expose(port, bytes, sizeof bytes, PP_WRITE, NULL, NULL, &remote));
    ok(pp_broadcast(port, 0, &remote, sizeof remote));
    if (rank != 1)
        memset(&remote, 0, sizeof remote);
    ok(pp_broadcast(port, 1, &remote, sizeof remote));
    if (rank == 2) {
        fill_pattern(bytes, sizeof bytes, 7);
        ok(put_now(&remote, 0, bytes, sizeof bytes));
    }
    ok(pp_barrier(port));
    if (rank == 0)
        check_pattern(bytes, sizeof bytes, 7);
}

TEST(pp_alloc_memory_on_this_host_is_reached_by_plain_copies, .ranks = UP_TO(2))
{
    start();
    struct region region;
    open_region(&region, FROM_PP_ALLOC, MIB, PP_READ | PP_WRITE, NULL, NULL);
    uint8_t *local = allocate(MIB);
    if (rank == 0)
        ok(put_now(&region.of[last], 0, "", 1));
    meet_making_progress();

    /* Elsewhere the owner has to help. Here it makes no progress at all. */
    bool is_here = ranks == 1 || strcmp(provider, "shm") == 0;
    if (rank == 0) {
        uint64_t frames = counter("frames_sent"), previous;
        fill_pattern(local, MIB, 3);
        ok(put_now(&region.of[last], 0, local, MIB));
        ok(get_now(&region.of[last], 0, memset(local, 0, MIB), MIB));
        check_pattern(local, MIB, 3);
        ok(atomic_now(&region.of[last], 8, PP_ATOMIC_ADD, 0, 0, &previous));
        assert_memory_equal(&previous, local + 8, 8);
        assert_int_equal(counter("copied_bytes"), is_here ? 1 + 2 * MIB + 8 : 0);
        assert_true(!is_here || counter("frames_sent") == frames);
    }
    if (is_here)
        meet();
    free(local);
    close_region(&region);
}

static int losses;

DONE(count_loss)
{
    assert_int_equal(status, PP_ERR_PEER_LOST);
    losses++;
}

SIGNAL(never)
{
    fail_msg("the owner makes no progress");
}

TEST(accesses_to_a_rank_that_ends_fail_once_each, .ranks = 2)
{
    static uint8_t bytes[MIB];
    static uint64_t previous;
    start_linked();
    struct region used, unused;
    open_region(&used, FROM_MALLOC, MIB, PP_READ | PP_WRITE, never, NULL);
    open_region(&unused, FROM_MALLOC, MIB, PP_WRITE, NULL, NULL);
    ok(put_now(&used.of[1 - rank], 0, bytes, MIB));
    meet_making_progress();
    const pp_done done = {count_loss, NULL};
    if (rank == 0) {
        ok(pp_put(port, &used.of[1], 0, bytes, 8, done));
        ok(pp_atomic(port, &used.of[1], 0, PP_ATOMIC_ADD, 1, 0, &previous, done));
        ok(pp_put_signal(port, &used.of[1], 0, bytes, 8, 1, NO_DONE));
        ok(pp_put_signal(port, &used.of[1], 0, bytes, MIB, 1, done));
        ok(pp_put(port, &unused.of[1], 0, bytes, MIB, done));
    }
    meet();
    if (rank == 1)
        _exit(0);

    await(losses == 4);
    fails(PP_ERR_PEER_LOST, "rank 1", pp_put(port, &used.of[1], 0, bytes, 8, done));
    /* It had attached to this one. */
    ok(pp_withdraw(port, &used.of[0]));
    fails(PP_ERR_PEER_LOST, "rank 1", pp_close(port));
    port = NULL;
    assert_int_equal(losses, 4);
    free(used.data);
    free(unused.data);
}

TEST(sliced_copy_within_a_region_may_overlap_itself, .ranks = 1)
{
    const size_t size = 5 * MIB + 3, shift = 1001;
    struct region region;
    start();
    open_region(&region, FROM_MALLOC, size + shift, PP_READ | PP_WRITE, NULL, NULL);
    fill_pattern(region.data, size, 1);
    ok(put_now(&region.of[0], shift, region.data, size));
    check_pattern(region.data + shift, size, 1);
    ok(put_now(&region.of[0], 0, region.data + shift, size));
    check_pattern(region.data, size, 1);
    ok(get_now(&region.of[0], 0, region.data + shift, size));
    check_pattern(region.data + shift, size, 1);
    ok(get_now(&region.of[0], shift, region.data, size));
    check_pattern(region.data, size, 1);
    close_region(&region);
}
