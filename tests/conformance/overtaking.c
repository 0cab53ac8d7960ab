/* What need not wait for a transfer that is held up: unordered parcels, and other senders'. */
#include "harness/region.h"

/* ---- Unordered actions ---- */

static char landing[4 * MIB];
static const char bytes[sizeof landing];
static int small_handled, large_handled;
static bool has_room;

PLACER(place_if_there_is_room)
{
    chunks[0].data = landing;
    return has_room ? PP_OK : PP_AGAIN;
}

enum when { BEFORE_START, AFTER_START };

/* A large parcel is held up by its placer, and a small one follows it. */
static void overtake(bool large_is_unordered, enum when when)
{
    pp_action small, large;
    ok(pp_register(port, "large", count_into, &large_handled, &large));
    ok(pp_register(port, "small", count_into, &small_handled, &small));
    ok(pp_set_placer(port, large, place_if_there_is_room));
    pp_action unordered = large_is_unordered ? large : small;
    /* Before the start, one rank's word holds for the job; afterwards, the receiver's counts. */
    if (when == BEFORE_START && rank == 0)
        ok(pp_set_unordered(port, unordered));
    start_linked();
    if (when == AFTER_START && rank == last)
        ok(pp_set_unordered(port, unordered));

    if (rank == 0) {
        ok(pp_post(port, last, large, NULL, 0, &(pp_chunk){bytes, sizeof bytes}, 1, (pp_done){0}));
        ok(pp_send(port, last, small, NULL, 0));
    }
    if (rank == last) {
        await(small_handled == 1);
        assert_int_equal(large_handled, 0);
        has_room = true;
        await(large_handled == 1);
    }
}

TEST(unordered_parcel_overtakes_a_transfer, .ranks = UP_TO(2))
{
    overtake(false, BEFORE_START);
}

TEST(unordered_transfer_is_overtaken, .ranks = UP_TO(2))
{
    overtake(true, BEFORE_START);
}

TEST(receiver_may_make_an_action_unordered_after_the_start, .ranks = UP_TO(2))
{
    overtake(false, AFTER_START);
}

static char times_seen[1000];

HANDLER(note_index)
{
    times_seen[*(const size_t *)parcel->data]++;
}

TEST(unordered_parcels_arrive_once_among_ordered_ones, .ranks = UP_TO(2),
     .settings = "receive_budget=1M")
{
    static size_t body[MIB / 8];
    pp_action note = action_named("note", note_index);
    ok(pp_set_unordered(port, note));
    start();
    for (body[0] = 0; rank == 0 && body[0] < sizeof times_seen; body[0]++) {
        ok(pp_send(port, last, note, body, body[0] % 20 ? 8U << body[0] % 12 : sizeof body));
        send_random(port, last);
    }
    ok(pp_quiesce(port));
    for (size_t i = 0; rank == last && i < sizeof times_seen; i++)
        assert_int_equal(times_seen[i], 1);
    assert_int_equal(traffic->handled, rank == last ? sizeof times_seen : 0);
}

/* ---- Long transfers on one NIC ---- */

/* Rank 0 sends the long transfer. Once that has begun to arrive, rank 1 asks for short things, all
 * of which come the same way. */
enum way { BY_PUT, BY_GET, BY_RENDEZVOUS };
enum { SHORT_SIZE = 300 * KIB, SHORT_THINGS = 5 };

static struct region bulk;
static size_t bulk_size;
static pp_action short_parcel;
static int short_things;

PLACER(place_in_region)
{
    chunks[0].data = bulk.data;
    return PP_OK;
}

SIGNAL(count_signal)
{
    short_things++;
}

HANDLER(send_short_things)
{
    ok(pp_reply(lane, parcel, "", 1));
    ok(pp_post(lane, 1, short_parcel, NULL, 0, &(pp_chunk){bytes, SHORT_SIZE}, 1, NO_DONE));
    ok(pp_put_signal(lane, &bulk.of[1], bulk_size, bytes, 8, 1, NO_DONE));
    ok(pp_put_signal(lane, &bulk.of[1], bulk_size, bytes, SHORT_SIZE, 2, NO_DONE));
}

/* Each rail carries its own stripe, so the last byte need not be the last to land. */
static bool is_still_landing(const volatile uint8_t *landed)
{
    for (size_t end = bulk_size; end > 0; end -= MIB)
        if (landed[end - 1] == 0)
            return true;
    return false;
}

static void pass_a_long_transfer(enum way way)
{
    if (strcmp(provider, "shm") == 0)
        return; /* No link carries its transfers. */
    pp_action ask = action_named("ask", send_short_things), long_parcel;
    ok(pp_register(port, "long", count_into, &large_handled, &long_parcel));
    ok(pp_register(port, "short", count_into, &short_things, &short_parcel));
    ok(pp_set_placer(port, long_parcel, place_in_region));
    ok(pp_set_unordered(port, long_parcel));
    start_linked();
    bulk_size = (is_small ? 32 : 192) * MIB;
    open_region(&bulk, FROM_MALLOC, bulk_size + SHORT_SIZE, PP_READ | PP_WRITE, count_signal, NULL);
    if (rank == 0)
        memset(bulk.data, 1, bulk_size);
    /* Rank 1 watches the bytes land, so only the ranks' own progress may move them. */
    pause_background_thread();
    meet_making_progress();

    if (rank == 0 && way == BY_PUT)
        ok(pp_put(port, &bulk.of[1], 0, bulk.data, bulk_size, NO_DONE));
    if (rank == 0 && way == BY_RENDEZVOUS)
        ok(pp_post(port, 1, long_parcel, NULL, 0, &(pp_chunk){bulk.data, bulk_size}, 1, NO_DONE));
    if (rank == 1 && way == BY_GET)
        ok(pp_get(port, &bulk.of[0], 0, bulk.data, bulk_size, NO_DONE));
    const volatile uint8_t *landed = bulk.data;
    while (HERE("wait for the first byte"), rank == 1 && landed[0] == 0)
        pp_progress(port);
    if (rank == 1) {
        ok(pp_call(port, 0, ask, NULL, 0, -1, count_into, &short_things, NULL));
        ok(pp_get(port, &bulk.of[0], 0, landing, SHORT_SIZE, counting(&short_things)));
        await(short_things == SHORT_THINGS);
        assert_true(is_still_landing(landed));
    }
    ok(pp_quiesce(port));
    assert_null(memchr(bulk.data, 0, bulk_size));
    close_region(&bulk);
}

#define ONE_LINK .ranks = 2, .settings = "qps_per_peer=1"

TEST(short_things_pass_a_long_put, ONE_LINK)
{
    pass_a_long_transfer(BY_PUT);
}

TEST(short_things_pass_a_long_get, ONE_LINK)
{
    pass_a_long_transfer(BY_GET);
}

TEST(short_things_pass_a_long_rendezvous, ONE_LINK)
{
    pass_a_long_transfer(BY_RENDEZVOUS);
}

/* ---- The budget ---- */

static int asked;

PLACER(wait_for_the_other_parcel)
{
    static char place[8];
    asked++;
    chunks[0].data = place;
    return traffic->handled > 0 ? PP_OK : PP_AGAIN;
}

TEST(parcel_that_is_deferred_does_not_keep_the_budget_from_others, .ranks = 3,
     .settings = "receive_budget=1M")
{
    static char body[MIB];
    int handled = 0;
    pp_action patient;
    ok(pp_register(port, "patient", count_into, &handled, &patient));
    ok(pp_set_placer(port, patient, wait_for_the_other_parcel));
    start();
    if (rank == 0)
        ok(pp_post(port, 2, patient, body, sizeof body, &(pp_chunk){body, 8}, 1, (pp_done){0}));
    if (rank == 2)
        poll_until(asked > 0);
    meet_making_progress();
    if (rank == 1)
        send_numbered(port, 2, 2 * MIB);
    ok(pp_quiesce(port));
    assert_int_equal(handled, rank == 2);
}

/* Ranks 0 and 1 stop with more under way than the whole budget, and more announced. Their marks
 * must leave with no progress, which would move the transfers on. */
TEST(senders_that_stop_in_mid_rendezvous_do_not_keep_the_budget_from_others, .ranks = 4,
     .settings = "receive_budget=1M coalesce=off")
{
    const uint64_t each = is_small ? 2 : 10;
    int marks = 0;
    pp_action mark;
    ok(pp_register(port, "mark", count_into, &marks, &mark));
    ok(pp_set_unordered(port, mark));
    start_linked();
    for (uint64_t i = 0; rank < 2 && i < each; i++)
        post_chunk(port, 3, 4 * MIB);
    if (rank < 2)
        ok(pp_send(port, 3, mark, NULL, 0));
    if (rank == 3)
        await(marks == 2);
    meet();
    for (uint64_t i = 0; rank == 2 && i < each; i++)
        send_numbered(port, 3, 2 * MIB);
    if (rank == 3)
        await(traffic->next_from[2] == each);
    meet();
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank == 3 ? 3 * each : 0);
}

/* libfabric gives a frame one of the rail's receives from its first byte to its last. */
static void hear_past_senders_that_stop_in_the_middle_of_frames(bool sleeps)
{
    static int handled;
    pp_action filler;
    ok(pp_register(port, "filler", count_into, &handled, &filler));
    start_linked();
    /* More than a socket holds, and then no progress. */
    for (int i = 0; rank > 1 && i < 300; i++)
        if (pp_post(port, 0, filler, NULL, 0, &(pp_chunk){bytes, 60 * KIB}, 1, (pp_done){0}) !=
            PP_OK)
            break;
    meet();
    for (int before = -1; rank == 0 && handled != before;) {
        before = handled;
        for (int i = 0; i < 100; i++)
            pp_progress(port);
    }
    meet();
    if (rank == 1) {
        send_numbered(port, 0, 8);
        ok(pp_flush(port));
    }
    while (HERE("wait for rank 1's parcel"), rank == 0 && traffic->handled == 0)
        if (sleeps)
            ok(pp_wait(port, -1));
        else
            pp_progress(port);
    meet();
}

TEST(rank_that_sleeps_hears_past_senders_that_stop_in_mid_frame, .ranks = 6, .provider = "tcp",
     .settings = "credit_window=64M")
{
    hear_past_senders_that_stop_in_the_middle_of_frames(true);
}

TEST(rank_that_polls_hears_past_senders_that_stop_in_mid_frame, .ranks = 6, .provider = "tcp",
     .settings = "credit_window=64M")
{
    hear_past_senders_that_stop_in_the_middle_of_frames(false);
}
