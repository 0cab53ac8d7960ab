/* Once a region is revoked nobody touches its memory, whatever the other ranks and lanes do. */
#include "harness/region.h"

#define SIZE (256 * KIB)

static uint8_t local[SIZE];
static struct region region;
static atomic_bool is_revoked;

SIGNAL(count_signal)
{
    assert_false(is_revoked);
    shared[0]++;
}

struct stream {
    pp_port *lane;
    int started, ended, signalled;
    bool is_refused;
};

DONE(end_access)
{
    struct stream *stream = user;
    assert_true(status == PP_OK || status == PP_ERR_ACCESS);
    stream->is_refused |= status != PP_OK;
    stream->ended++;
}

DONE(end_signal)
{
    end_access(lane, status, user);
    ((struct stream *)user)->signalled += status == PP_OK;
}

/* Writes to the last rank's region in every way, until it is refused. */
THREAD(write_until_refused)
{
    struct stream stream = {.lane = argument};
    const pp_remote *to = &region.of[last];
    const pp_done done = {end_access, &stream};
    /* Each lane has a share, or the owner's threads would race. */
    const size_t share = SIZE / MAX_LANES;
    size_t at = 0;
    while (pp_lane(port, (int)(at / share)) != stream.lane)
        at += share;
    while (!stream.is_refused) {
        const size_t size =
            random_below(4) ? 8 + random_below(100) : share - random_below(share / 2);
        const size_t way = random_below(3);
        pp_status status =
            way == 0   ? pp_put(stream.lane, to, at, local, size, done)
            : way == 1 ? pp_atomic(stream.lane, to, at, PP_ATOMIC_ADD, 1, 0, NULL, done)
                       : pp_put_signal(stream.lane, to, at, local, size, random_below(2) << 63,
                                       (pp_done){end_signal, &stream});
        assert_true(status == PP_OK || status == PP_ERR_ACCESS);
        stream.is_refused |= status != PP_OK;
        stream.started += status == PP_OK;
        await_on(stream.lane, stream.started - stream.ended < 8);
    }
    await_on(stream.lane, stream.ended == stream.started);
    shared[1] += stream.signalled;
    shared[2]++;
    return NULL;
}

static void withdraw_and_clear(pp_port *lane)
{
    ok(pp_withdraw(lane, &region.of[rank]));
    is_revoked = true;
    memset(region.data, 0, SIZE);
}

/* And that a signal ran if, and only if, its `done` got PP_OK. */
static void check_untouched_since(void)
{
    ok(pp_quiesce(port));
    if (rank == last)
        check_zeros(region.data, SIZE);
    else
        ok(pp_withdraw(port, &region.of[rank]));
    assert_int_equal(shared[0], shared[1]);
    free_region(&region);
    is_revoked = false;
    meet_making_progress();
    shared[0] = shared[1] = shared[2] = 0;
    meet();
}

static void open_for_round(int round)
{
    fill_pattern(local, SIZE, 1);
    open_region(&region, round % 2 ? FROM_PP_ALLOC : FROM_MALLOC, SIZE, PP_READ | PP_WRITE,
                count_signal, NULL);
}

TEST(withdrawal_stops_ranks_that_keep_writing, .ranks = 3)
{
    start();
    for (int round = 0; round < 2 + SCALED(20); round++) {
        open_for_round(round);
        if (rank == last) {
            await(shared[0] > round);
            withdraw_and_clear(port);
        } else {
            write_until_refused(port);
        }
        check_untouched_since();
    }
}

THREAD(serve_until_writers_end)
{
    while (shared[2] < MAX_LANES)
        pp_wait(argument, 1);
    return NULL;
}

TEST(withdrawal_covers_lanes_that_other_threads_drive, .ranks = 2, .settings = "lanes=4")
{
    start();
    for (int round = 0; round < 4; round++) {
        open_for_round(round);
        pthread_t threads[MAX_LANES];
        for (int i = 1; i < MAX_LANES; i++)
            threads[i] =
                spawn(rank == 0 ? write_until_refused : serve_until_writers_end, pp_lane(port, i));
        if (rank == 0) {
            write_until_refused(port);
        } else {
            poll_until(shared[0] > 40);
            withdraw_and_clear(port);
            serve_until_writers_end(port);
        }
        for (int i = 1; i < MAX_LANES; i++)
            join(threads[i]);
        check_untouched_since();
    }
}

/* Leaves rank 0 attached on that lane. */
static void attach_on(pp_port *lane)
{
    if (rank == 0)
        ok(pp_put(lane, &region.of[last], 0, local, SIZE, NO_DONE));
    ok(pp_quiesce(port));
    meet_making_progress();
}

static void check_refused_on(pp_port *lane)
{
    int refusals = 0;
    struct outcome outcomes[2] = {0};
    if (rank == 0) {
        /* Before it makes progress, so it has not heard of the revocation. */
        refusals += pp_put(lane, &region.of[last], 0, local, SIZE, noting(&outcomes[0])) != PP_OK;
        refusals +=
            pp_put_signal(lane, &region.of[last], 0, local, 8, 1, noting(&outcomes[1])) != PP_OK;
    }
    ok(pp_quiesce(port));
    for (int i = 0; rank == 0 && i < 2; i++)
        refusals += outcomes[i].is_known && outcomes[i].status == PP_ERR_ACCESS;
    assert_int_equal(refusals, rank == 0 ? 2 : 0);
}

TEST(withdrawal_needs_no_progress_on_the_other_lanes, .ranks = UP_TO(2), .settings = "lanes=2")
{
    start();
    for (int round = 0; round < 2; round++) {
        open_for_round(round);
        attach_on(pp_lane(port, 1));
        if (rank == last)
            withdraw_and_clear(port);
        meet();
        check_refused_on(pp_lane(port, 1));
        check_untouched_since();
    }
}

TEST(busy_rank_does_not_hold_up_a_withdrawal_and_loses_no_parcel, .ranks = 2)
{
    start_linked();
    for (int round = 0; round < 2; round++) {
        open_for_round(round);
        attach_on(port);
        for (int i = 0; i < 20; i++)
            send_numbered(port, 1 - rank, 8);
        meet();
        if (rank == last)
            withdraw_and_clear(port);
        meet();
        check_refused_on(port);
        check_untouched_since();
    }
    assert_int_equal(traffic->handled, 40);
}

TEST(rank_that_stops_in_the_middle_of_a_put_does_not_hold_up_a_withdrawal, .ranks = 2)
{
    const size_t size = SCALED(200) * SIZE;
    start_linked();
    open_region(&region, FROM_MALLOC, size, PP_WRITE, NULL, NULL);
    attach_on(port);
    uint8_t *bytes = memset(allocate(size), 1, size);
    struct outcome outcome = {0};
    if (rank == 0)
        ok(pp_put(port, &region.of[1], 0, bytes, size, noting(&outcome)));
    meet();
    if (rank == 1) {
        ok(pp_withdraw(port, &region.of[1]));
        memset(region.data, 0, size);
    }
    meet();
    ok(pp_quiesce(port));
    if (rank == 1)
        check_zeros(region.data, size);
    else
        assert_true(outcome.is_known && (!outcome.status || outcome.status == PP_ERR_ACCESS));
    close_port();
    free(bytes);
    free(region.data);
}

static int revocations;

SIGNAL(revoke_own_region)
{
    fails(PP_ERR_STATE, "callback", pp_withdraw(lane, &region.of[rank]));
    ok(pp_revoke(lane, &region.of[rank], counting(&revocations)));
    assert_int_equal(revocations, 0);
}

TEST(signal_handler_may_revoke_its_region_and_quiesce_waits_for_that, .ranks = UP_TO(2))
{
    start();
    open_region(&region, FROM_MALLOC, SIZE, PP_WRITE, revoke_own_region, NULL);
    ok(pp_barrier(port));
    ok(pp_put_signal(port, &region.of[last - rank], 0, local, SIZE, 0, NO_DONE));
    ok(pp_quiesce(port));
    assert_int_equal(revocations, 1);
    free_region(&region);
}

TEST(close_finishes_a_revocation, .ranks = UP_TO(2))
{
    start();
    open_for_round(0);
    attach_on(port);
    ok(pp_revoke(port, &region.of[rank], counting(&revocations)));
    close_port();
    assert_int_equal(revocations, 1);
    free(region.data);
}

TEST(only_its_owner_revokes_a_region, .ranks = 2)
{
    start();
    open_for_round(0);
    fails(PP_ERR_ACCESS, "another rank", pp_revoke(port, &region.of[1 - rank], NO_DONE));
    ok(put_now(&region.of[1 - rank], 0, local, 8));
    close_region(&region);
}

TEST(many_regions_come_and_go, .ranks = UP_TO(2))
{
    enum { AT_ONCE = 50 };
    static pp_remote mine[AT_ONCE], all[2][AT_ONCE];
    start();
    uint8_t *block;
    ok(pp_alloc(port, AT_ONCE * 100, (void **)&block));
    int done = 0, total = 0;
    for (int round = 0; round < 1 + SCALED(20); round++, total += AT_ONCE) {
        for (size_t i = 0; i < AT_ONCE; i++)
            ok(pp_expose(port, block + i * 100, 100, PP_WRITE, count_signal, NULL, &mine[i]));
        ok(pp_allgather(port, mine, all, sizeof mine));
        for (size_t i = 0; i < AT_ONCE; i++) {
            fill_pattern(local + i * 100, 100, i + (size_t)round);
            ok(pp_put_signal(port, &all[last - rank][i], 0, local + i * 100, 100, 0, NO_DONE));
        }
        ok(pp_quiesce(port));
        for (size_t i = 0; i < AT_ONCE; i++) {
            check_pattern(block + i * 100, 100, i + (size_t)round);
            ok(pp_revoke(port, &mine[i], counting(&done)));
        }
        await(done == total + AT_ONCE);
    }
    ok(pp_barrier(port));
    assert_int_equal(shared[0], ranks * total);
}
