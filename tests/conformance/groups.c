/* Groups: opening and closing, collectives that overlap, and members from outside the job. */
#include <unistd.h>

#include "harness/footprint.h"
#include "harness/group.h"
#include "harness/service.h"

/* ---- Opening and closing ---- */

TEST(bad_arguments_are_refused_and_begin_nothing, .ranks = UP_TO(2))
{
    pp_group *group, *other;
    uint64_t value = 0;
    fails(PP_ERR_STATE, "pp_start", pp_group_open(port, NULL, 1, 0, &group));
    start();
    fails(PP_ERR_ARGUMENT, "port is NULL", pp_group_open(NULL, NULL, 1, 0, &group));
    fails(PP_ERR_ARGUMENT, "a place", pp_group_open(port, NULL, 1, 0, NULL));
    fails(PP_ERR_ARGUMENT, "count is 0", pp_group_open(port, NULL, 0, 0, &group));
    fails(PP_ERR_ARGUMENT, "count is 3", pp_group_open(port, NULL, 3, 0, &group));
    fails(PP_ERR_ARGUMENT, "-1 is neither", pp_group_open(port, (int[]){-1}, 1, 0, &group));
    fails(PP_ERR_ARGUMENT, "9 is neither", pp_group_open(port, (int[]){9}, 1, 0, &group));
    if (ranks > 1) {
        fails(PP_ERR_ARGUMENT, "twice", pp_group_open(port, (int[]){rank, rank}, 2, 0, &group));
        fails(PP_ERR_ARGUMENT, "the caller", pp_group_open(port, (int[]){1 - rank}, 1, 0, &group));
    }
    group = group_of_first(ranks, 7);
    fails(PP_ERR_ARGUMENT, "tag 7", pp_group_open(port, &rank, 1, 7, &other));
    assert_null(other);
    collect_fails(PP_ERR_ARGUMENT, "group is NULL", pp_post_barrier, NULL);
    collect_fails(PP_ERR_ARGUMENT, "no member 2", pp_post_broadcast, group, 2, &value, 8);
    collect_fails(PP_ERR_ARGUMENT, "result is NULL", pp_post_allreduce, group, &value, NULL, 1,
                  PP_INT8, PP_SUM);
    collect_fails(PP_ERR_ARGUMENT, "no memory is as large", pp_post_reduce_scatter, group, &value,
                  &value, SIZE_MAX / 4, PP_INT64, PP_SUM);
    collect_fails(PP_ERR_ARGUMENT, "two arrays", pp_post_alltoall, group, NULL, NULL);
    collect_fails(PP_ERR_ARGUMENT, "sends itself 8", pp_post_alltoall, group,
                  ((pp_chunk[]){{&value, 8}, {&value, 8}}), ((pp_chunk[]){{0}, {0}}));
    fails(PP_ERR_ARGUMENT, "needs a group", pp_group_shrink(group, NULL, 0, &other));
    fails(PP_ERR_ARGUMENT, "timeout is -2", pp_group_shrink(group, &value, -2, &other));
    check_group_works(group, 3);
    pp_group_close(NULL);
}

TEST(group_describes_its_members_and_costs_no_message, .ranks = 3)
{
    start();
    const uint64_t frames = counter("frames_sent");
    pp_group *group;
    ok(pp_group_open(port, (int[]){2, 0, 1}, 3, 0, &group));
    assert_int_equal(pp_group_size(group), 3);
    assert_int_equal(pp_group_index(group), (rank + 1) % 3);
    assert_int_equal(pp_group_peer(group, 0), 2);
    assert_int_equal(pp_group_peer(group, 3), -1);
    assert_int_equal(pp_group_peer(group, -1), -1);
    pp_group_close(group);
    ok(pp_flush(port));
    assert_int_equal(counter("frames_sent"), frames);
}

TEST(tag_may_be_used_again_whoever_is_ahead, .ranks = 4)
{
    start();
    for (int round = 0; round < SCALED(200); round++) {
        const int size = 2 + round % 3;
        if (rank >= size)
            continue;
        if (random_below(8) == 0)
            pp_wait(port, 1);
        pp_group *group = group_of_first(size, 5);
        check_group_works(group, round % 10 ? 3 : 20000);
        pp_group_close(group);
    }
}

TEST(closing_cancels_what_is_under_way_and_tells_the_others, .ranks = 3)
{
    start();
    pp_group *group = group_of_first(3, 0);
    if (rank == 0) {
        struct ending endings[2] = {0};
        ok(pp_post_barrier(group, ending_in(&endings[0])));
        ok(pp_post_barrier(group, ending_in(&endings[1])));
        pp_group_close(group);
        assert_int_equal(finish_posted(PP_OK, &endings[0]), PP_ERR_CANCELED);
        assert_int_equal(finish_posted(PP_OK, &endings[1]), PP_ERR_CANCELED);
    }
    meet_making_progress();
    if (rank > 0)
        collect_fails(PP_ERR_PEER_LOST, "rank 0 has closed", pp_post_barrier, group);
    ok(pp_barrier(port));
}

/* The group's first large collective has no plan until it has gathered the layout. Rank 1 is the
 * second in the chain, and the root has finished by the time that rank 1 closes. */
TEST(closing_tells_a_member_that_only_waits_for_data, .ranks = 3)
{
    static uint8_t data[32 * KIB];
    struct ending ending = {0};
    start_linked();
    pp_group *group = group_of_first(3, 0);
    meet();
    ok(pp_post_broadcast(group, 0, data, sizeof data, ending_in(&ending)));
    while (HERE("wait for the root"), rank == 1 && shared[0] == 0)
        pause_ms(1);
    if (rank != 1)
        assert_int_equal(finish_posted(PP_OK, &ending), rank == 0 ? PP_OK : PP_ERR_PEER_LOST);
    pp_group_close(group);
    shared[0] = 1;
    await(ending.has_come);
}

TEST(member_that_has_closed_the_group_holds_nobody_up, .ranks = 3)
{
    start();
    for (int closer = 0; closer < ranks; closer++) {
        pp_group *group = group_of_first(3, 0);
        if (rank != closer)
            collect_fails(PP_ERR_PEER_LOST, "has closed", pp_post_barrier, group);
        pp_group_close(group);
        ok(pp_barrier(port));
    }
}

TEST(closing_the_port_ends_the_collectives_that_a_member_never_posted, .ranks = 3)
{
    static struct ending ending;
    start();
    pp_group *group = group_of_first(3, 0), *pair = rank < 2 ? group_of_first(2, 1) : NULL;
    if (rank < 2)
        collect_fails(PP_ERR_PEER_LOST, "rank 2 has closed", pp_post_barrier, group);
    if (rank == 0)
        ok(pp_post_barrier(pair, ending_in(&ending)));
    close_port();
    assert_true(rank > 0 || (ending.has_come && ending.status != PP_OK));
}

/* ---- Many at once ---- */

struct posted {
    uint32_t *values, expected;
    size_t count;
};

static int finished;

DONE(check_sum)
{
    struct posted *posted = user;
    ok(status);
    for (size_t i = 0; i < posted->count; i++)
        assert_int_equal(posted->values[i], posted->expected);
    free(posted->values);
    free(posted);
    finished++;
}

static void post_sum(pp_group *group, uint32_t number)
{
    struct posted *posted = allocate(sizeof *posted);
    *posted = (struct posted){.count = number % 97 == 0 ? 30000 : 1 + number % 5};
    posted->values = allocate(posted->count * sizeof *posted->values);
    for (size_t i = 0; i < posted->count; i++)
        posted->values[i] = number + (uint32_t)rank;
    for (int i = 0; i < pp_group_size(group); i++)
        posted->expected += number + (uint32_t)pp_group_peer(group, i);
    ok(pp_post_allreduce(group, posted->values, posted->values, posted->count, PP_UINT32, PP_SUM,
                         (pp_done){check_sum, posted}));
}

TEST(thousand_overlapping_groups_run_in_any_order, .ranks = 5)
{
    enum { GROUPS = 1000, EACH = 3 };
    static pp_group *groups[GROUPS];
    static uint32_t posts[GROUPS];
    start_linked();
    pause_background_thread(); /* It could close a connection that crossed with another. */
    const struct footprint before = footprint_now();
    int left = 0;
    for (int i = 0; i < GROUPS; i++) {
        int peers[5], count = 0;
        for (int k = 0; k < ranks; k++)
            if ((1 + i % 31) >> (k + i) % ranks & 1)
                peers[count++] = (k + i) % ranks;
        if ((1 + i % 31) >> rank & 1)
            ok(pp_group_open(port, peers, count, (uint64_t)i, &groups[i]));
        left += groups[i] ? EACH : 0;
    }
    assert_int_equal(footprint_now().threads, before.threads);
    assert_int_equal(footprint_now().descriptors, before.descriptors);
    resume_background_thread();
    meet();
    const int total = left;
    while (left > 0) {
        const size_t i = random_below(GROUPS);
        if (!groups[i] || posts[i] == EACH)
            continue;
        post_sum(groups[i], (uint32_t)i * EACH + posts[i]++);
        if (--left % 50 == 0)
            pp_progress(port);
    }
    await(finished == total);
}

TEST(any_number_of_one_groups_collectives_run_beside_the_blocking_ones, .ranks = UP_TO(3))
{
    start();
    pp_group *group = group_of_first(ranks, 0);
    for (uint32_t i = 0; i < SCALED(3000U); i++) {
        post_sum(group, i);
        if (i % 1000 == 500)
            ok(pp_barrier(port));
    }
    await(finished == SCALED(3000));
}

static int links_left = 100;

DONE(post_next)
{
    ok(status);
    if (--links_left > 0)
        ok(pp_post_barrier(user, (pp_done){post_next, user}));
    else
        pp_group_close(user);
}

TEST(callback_may_post_a_collective_and_close_the_group, .ranks = UP_TO(3))
{
    start();
    pp_group *group = group_of_first(ranks, 0);
    ok(pp_post_barrier(group, (pp_done){post_next, group}));
    await(links_left == 0);
}

TEST(barrier_ends_only_when_all_have_posted, .ranks = 5)
{
    struct ending ending = {0};
    start();
    pp_group *group = group_of_first(ranks, 0);
    for (int i = 0; rank == last && i < 20; i++)
        pp_wait(port, 1);
    shared[0]++;
    ok(finish_posted(pp_post_barrier(group, ending_in(&ending)), &ending));
    assert_int_equal(shared[0], ranks);
}

TEST(lane_is_not_idle_while_a_large_collective_moves_its_data, .ranks = 2)
{
    const size_t size = 8 * LARGE_COUNT;
    struct ending ending = {0};
    void *data = calloc(size, 1);
    start();
    const uint64_t sent = counter("letter_bytes");
    ok(pp_post_allreduce(group_of_first(2, 0), data, data, size, PP_UINT8, PP_SUM,
                         ending_in(&ending)));
    for (; !ending.has_come; pp_progress(port))
        assert_true(counter("letter_bytes") - sent <= 256 * KIB || !pp_is_idle(port));
    ok(ending.status);
    poll_until(pp_is_idle(port));
    free(data);
}

THREAD(use_own_group)
{
    const size_t index = (size_t)argument;
    pp_port *lane = pp_lane(port, (int)index % 2);
    pp_group *group;
    ok(pp_group_open(lane, NULL, ranks, index, &group));
    uint32_t *values = allocate(20000 * sizeof *values);
    for (uint32_t round = 0; round < SCALED(100U); round++) {
        struct ending ending = {0};
        values[0] = round;
        ok(pp_post_allreduce(group, values, values, round % 10 ? 1 : 20000, PP_UINT32, PP_SUM,
                             ending_in(&ending)));
        await_on(lane, ending.has_come);
        assert_true(ending.status == PP_OK && values[0] == round * (uint32_t)ranks);
    }
    pp_group_close(group);
    free(values);
    return NULL;
}

TEST(threads_use_groups_of_their_own_on_shared_lanes, .ranks = 3, .settings = MULTI " lanes=2")
{
    start();
    run_threads(use_own_group, 4);
}

/* ---- Connected peers ---- */

TEST(group_joins_processes_of_different_jobs, .ranks = 2)
{
    start_alone();
    if (rank == 0) {
        listen_here();
        await(seen.connected == 1);
    }
    const int other = rank == 0 ? seen.last_connected : connect_to(0);
    pp_group *group;
    ok(pp_group_open(port, rank == 0 ? (int[]){0, other} : (int[]){other, 0}, 2, 0, &group));
    check_group_works(group, 1);
    check_group_works(group, LARGE_COUNT);
    meet_making_progress();
    if (rank == 1)
        _exit(0);
    collect_fails(PP_ERR_PEER_LOST, "peer 1", pp_post_barrier, group);
}

TEST(members_that_list_different_connections_are_told, .ranks = 2)
{
    start_alone();
    listen_here();
    pp_group *group;
    const int other = connect_to(1 - rank);
    ok(pp_group_open(port, rank == 0 ? (int[]){0, other} : (int[]){other, 0}, 2, 0, &group));
    collect_fails(PP_ERR_ARGUMENT, "the same connection", pp_post_barrier, group);
    meet_making_progress();
}
