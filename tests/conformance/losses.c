/* Ranks that end without closing, at the worst moments, and what the others can still do. */
#include <unistd.h>

#include "harness/region.h"

#define LARGE (is_small ? 300 * KIB : 4 * MIB)

enum { HOPS = 20, CHAINS = 10 };
enum { HOPS_MADE, VICTIM_IS_BUSY };

static unsigned victims; /* A mask. */
static int times_lost[MAX_RANKS], losses, pending;
static pp_action hop, sink;

static bool is_victim(int other)
{
    return victims >> other & 1;
}

static int next_survivor(void)
{
    int next = rank;
    while (is_victim(next = (next + 1) % ranks))
        continue;
    return next;
}

static void note_loss(pp_port *lane, int lost, void *user)
{
    assert_ptr_equal(lane, port);
    assert_ptr_equal(user, &losses);
    assert_true(is_victim(lost));
    assert_int_equal(pending, 0);
    assert_non_null(strstr(pp_last_error(), "is lost"));
    assert_int_equal(times_lost[lost]++, 0);
    losses++;
    for (int i = 0; i < pp_lane_count(port); i++)
        assert_int_not_equal(pp_send(pp_lane(port, i), lost, sink, NULL, 0), PP_OK);
}

HANDLER(hop_on)
{
    shared[HOPS_MADE]++;
    const uint64_t left = *(const uint64_t *)parcel->data;
    static uint64_t body[300 * KIB / 8];
    body[0] = left - 1;
    if (left > 1)
        ok(pp_send(lane, next_survivor(), hop, body, left == HOPS / 2 ? sizeof body : 8));
}

HANDLER(take_anything)
{
    shared[VICTIM_IS_BUSY] += is_victim(rank);
}

static void begin(unsigned mask)
{
    victims = mask;
    hop = action_named("hop", hop_on);
    sink = action_named("sink", take_anything);
    pp_on_peer_lost(port, note_loss, &losses);
    start();
}

/* Survivors can still talk, and pp_close delivers that, and all that their handlers send. */
static void close_as_survivor(void)
{
    for (int i = 0; i < CHAINS; i++)
        ok(pp_send(port, next_survivor(), hop, &(uint64_t){HOPS}, 8));
    fails(PP_ERR_PEER_LOST, "rank", pp_close(port));
    port = NULL;
    assert_int_equal(shared[HOPS_MADE], (ranks - __builtin_popcount(victims)) * CHAINS * HOPS);
}

static atomic_bool must_end;

static void end_if_due(void)
{
    if (must_end)
        _exit(0);
}

/* From another thread, so that it ends wherever it happens to be. But not inside libfabric's shm,
 * where it might hold a lock of its peers'. */
THREAD(end_once_busy)
{
    while (shared[VICTIM_IS_BUSY] < ranks)
        pause_ms(1);
    usleep((useconds_t)(seconds_now() * 1e6) % 3000);
    must_end = true;
    if (strcmp(provider, "ofi:shm") != 0)
        end_if_due();
    return NULL;
}

DONE(end_operation)
{
    assert_true(status == PP_OK || status == PP_ERR_PEER_LOST);
    assert_true(pending-- > 0);
}

HANDLER(end_call)
{
    end_operation(lane, parcel->status == PP_ERR_REFUSED ? PP_OK : parcel->status, user);
}

SIGNAL(ignore_signal)
{
}

static void start_any(int to, const struct region *region, uint8_t *local)
{
    const pp_remote *remote = &region->of[to];
    const pp_done done = {end_operation, NULL};
    const size_t size = random_below(2) ? 8 : LARGE, kind = random_below(6);
    pending++; /* First, because it may end before its call returns. */
    pp_status status = kind == 0
                           ? pp_post(port, to, sink, NULL, 0, &(pp_chunk){local, size}, 1, done)
                       : kind == 1 ? pp_call(port, to, sink, local, 8, -1, end_call, NULL, NULL)
                       : kind == 2 ? pp_put(port, remote, 0, local, size, done)
                       : kind == 3 ? pp_get(port, remote, 0, local + LARGE, size, done)
                       : kind == 4 ? pp_put_signal(port, remote, 0, local, size, 1, done)
                                   : pp_atomic(port, remote, 0, PP_ATOMIC_ADD, 1, 0, NULL, done);
    assert_true(status == PP_OK || status == PP_AGAIN || status == PP_ERR_PEER_LOST);
    pending -= status != PP_OK;
}

/* The victim writes to the others as much as they write to it. */
static void lose_amid_transfers(int victim, enum memory memory)
{
    begin(1U << victim);
    struct region region;
    open_region(&region, memory, LARGE, PP_READ | PP_WRITE, ignore_signal, NULL);
    uint8_t *local = calloc(2, LARGE);
    meet_making_progress();
    if (rank == victim)
        spawn(end_once_busy, NULL);
    for (int turn = 0; losses == 0; turn++) {
        start_any(rank == victim ? (rank + 1 + turn % last) % ranks : victim, &region, local);
        pp_progress(port);
        end_if_due();
        await(pending < 4 || losses > 0);
    }
    fails(PP_ERR_PEER_LOST, "is lost", pp_quiesce(port));
    ok(pp_withdraw(port, &region.of[rank]));
    free_region(&region);
    free(local);
    close_as_survivor();
    assert_int_equal(losses, 1);
}

TEST(rank_0_is_lost_amid_transfers, .ranks = 4)
{
    lose_amid_transfers(0, FROM_MALLOC);
}

TEST(another_rank_is_lost_amid_copies_on_a_port_with_lanes, .ranks = 3, .settings = "lanes=3")
{
    lose_amid_transfers(1, FROM_PP_ALLOC);
}

static void lose_amid_collectives(int victim, size_t count)
{
    begin(1U << victim);
    uint64_t *values = calloc(count, sizeof *values);
    meet_making_progress();
    if (rank == victim)
        spawn(end_once_busy, NULL);
    pp_status status;
    while ((status = pp_allreduce(port, values, count, PP_UINT64, PP_SUM)) == PP_OK) {
        shared[VICTIM_IS_BUSY]++;
        end_if_due();
    }
    assert_int_equal(status, PP_ERR_PEER_LOST);
    free(values);
    await(losses == 1);
    close_as_survivor();
    assert_int_equal(losses, 1);
}

TEST(rank_0_is_lost_amid_small_collectives, .ranks = 6)
{
    lose_amid_collectives(0, 1);
}

TEST(last_rank_is_lost_amid_large_collectives, .ranks = 4)
{
    lose_amid_collectives(last, LARGE / 8);
}

HANDLER(end_now)
{
    _exit(0);
}

TEST(ranks_are_lost_one_after_another_in_pp_close, .ranks = 11)
{
    pp_action end = action_named("end", end_now);
    begin(1U << 0 | 1U << 1 | 1U << 5);
    meet_making_progress();
    if (rank == 0)
        ok(pp_send(port, 0, end, NULL, 0));
    if (is_victim(rank)) {
        /* The next to go is the root of those that are left. */
        pp_on_peer_lost(port, NULL, NULL);
        pp_close(port);
        fail_msg("it should have ended in pp_close");
    }
    if (rank == 2) {
        fails(PP_ERR_PEER_LOST, "rank", pp_barrier(port));
        ok(pp_send(port, 1, end, NULL, 0));
        await(times_lost[1]);
        ok(pp_send(port, 5, end, NULL, 0));
    }
    close_as_survivor();
    assert_int_equal(times_lost[0] + times_lost[1] + times_lost[5], losses);
}

TEST(rank_that_closes_late_still_reaches_those_that_closed_early, .ranks = 5)
{
    begin(1U << 1);
    meet_making_progress();
    if (rank == 1)
        _exit(0);
    if (rank == last)
        pause_ms(300);
    close_as_survivor();
    assert_int_equal(losses, 1);
}

TEST(handler_that_is_set_late_hears_of_earlier_losses, .ranks = 2)
{
    begin(1U << 0);
    pp_on_peer_lost(port, NULL, NULL);
    meet_making_progress();
    if (rank == 0)
        _exit(0);
    fails(PP_ERR_PEER_LOST, "rank 0", pp_barrier(port));
    pp_on_peer_lost(pp_lane(port, 0), note_loss, &losses);
    await(losses == 1);
    close_as_survivor();
}

static const pp_parcel *request;

HANDLER(keep_request)
{
    ok(pp_keep(lane, parcel, &request));
}

HANDLER(ignore_reply)
{
}

TEST(lane_that_nobody_drives_refuses_small_calls_replies_and_signals, .ranks = 2,
     .settings = "lanes=2")
{
    const pp_action kept = action_named("kept", keep_request);
    begin(1U << 1);
    pp_port *other = pp_lane(port, 1);
    struct region region;
    open_region(&region, FROM_MALLOC, KIB, PP_WRITE, ignore_signal, NULL);
    /* Rank 0's is refused, which leaves it a place for the next. */
    ok(pp_call(other, 1 - rank, rank == 1 ? kept : sink, NULL, 0, -1, ignore_reply, NULL, NULL));
    ok(pp_quiesce(port));
    meet_making_progress();
    if (rank == 1)
        _exit(0);
    await(losses == 1);
    fails(PP_ERR_PEER_LOST, "rank 1", pp_put_signal(other, &region.of[1], 0, "", 1, 0, NO_DONE));
    fails(PP_ERR_PEER_LOST, "rank 1",
          pp_call(other, 1, sink, NULL, 0, -1, ignore_reply, NULL, NULL));
    fails(PP_ERR_PEER_LOST, "rank 1", pp_reply(port, request, NULL, 0));
    fails(PP_ERR_PEER_LOST, "rank 1", pp_reply(other, request, NULL, 0));
    close_as_survivor();
    free_region(&region);
}

static pp_call_id siblings[2];

HANDLER(cancel_sibling)
{
    if (--pending == 0)
        return;
    for (int i = 0; i < 2; i++)
        ok(pp_cancel(lane, siblings[i]));
    /* So that the loss handler is due before the next progress round. */
    pause_ms(20);
}

TEST(call_that_is_canceled_amid_a_loss_ends_before_the_loss_handler, .ranks = 2)
{
    begin(1U << 1);
    meet_making_progress();
    for (; rank == 0 && pending < 2; pending++)
        ok(pp_call(port, 1, sink, NULL, 0, -1, cancel_sibling, NULL, &siblings[pending]));
    meet();
    if (rank == 1)
        _exit(0);
    await(losses == 1);
    close_as_survivor();
}

TEST(lane_that_nobody_drives_keeps_the_last_parcels, .ranks = 2, .settings = "lanes=2")
{
    begin(1U << 1);
    pp_port *other = pp_lane(port, 1);
    send_numbered(other, 1 - rank, 8);
    ok(pp_quiesce(port));
    meet_making_progress();
    for (int i = 0; rank == 1 && i < 10; i++)
        send_numbered(other, 0, 8);
    ok(pp_flush(other));
    if (rank == 1)
        _exit(0);
    fails(PP_ERR_PEER_LOST, "rank 1", pp_barrier(port));
    await(losses == 1);
    await_on(other, traffic[1].handled == 11);
    close_as_survivor();
}

TEST(ranks_that_close_in_good_order_are_not_lost, .ranks = UP_TO(6))
{
    begin(0);
    for (int other = 0; other < ranks; other += 2)
        ok(pp_send(port, other, sink, NULL, 0));
    close_port();
    assert_int_equal(losses, 0);
}
