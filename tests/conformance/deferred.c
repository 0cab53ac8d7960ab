/* Parcels that a placer defers hold up no collective and no reply, cost the same however many
 * wait, and go with their rank when it is lost. */
#include <unistd.h>

#include "harness/asking.h"

static char landing[300 * KIB];
static const char bytes[2 * MIB + 3];
/* In a frame, eagerly, and by rendezvous on every provider. */
static const size_t sizes[] = {8, 12 * KIB, sizeof landing};
static pp_action patient[2]; /* Ordered, and unordered. */
static bool has_room;
static int handled, posted;
static long asked;

PLACER(place_if_there_is_room)
{
    asked++;
    chunks[0].data = landing;
    return has_room ? PP_OK : PP_AGAIN;
}

static void register_patient(void)
{
    ok(pp_register(port, "ordered", count_into, &handled, &patient[0]));
    ok(pp_register(port, "unordered", count_into, &handled, &patient[1]));
    ok(pp_set_unordered(port, patient[1]));
    for (int i = 0; i < 2; i++)
        ok(pp_set_placer(port, patient[i], place_if_there_is_room));
}

static pp_status post_patient(int to, pp_action action, size_t size)
{
    const pp_status status =
        pp_post(port, to, action, NULL, 0, &(pp_chunk){bytes, size}, 1, (pp_done){0});
    posted += status == PP_OK;
    return status;
}

/* Each rank posts to the next until nothing more is taken, though both make progress. */
static void fill_the_way(pp_action action, size_t size)
{
    has_room = false;
    for (int round = 0; round < 4; round++) {
        pp_status status;
        while ((status = post_patient((rank + 1) % ranks, action, size)) == PP_OK)
            pp_progress(port);
        assert_int_equal(status, PP_AGAIN);
        meet_making_progress();
    }
}

static void let_them_in(void)
{
    assert_int_equal(handled, 0);
    meet_making_progress();
    has_room = true;
    shared[rank] = posted;
    ok(pp_quiesce(port));
    assert_int_equal(handled, shared[(rank + last) % ranks]);
    handled = posted = 0;
    meet_making_progress();
}

static void in_every_case(void (*check)(void), void (*prepare)(void))
{
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        if (prepare)
            prepare();
        fill_the_way(patient[i % 2], sizes[i / 2]);
        check();
        let_them_in();
    }
}

/* ---- Collectives ---- */

static void run_collectives(void)
{
    static int64_t values[MIB / 8];
    const size_t counts[] = {1, 1000, 10000, SCALED(COUNT_OF(values))};
    ok(pp_barrier(port));
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        for (size_t j = 0; j < counts[i]; j++)
            values[j] = (int64_t)j;
        ok(pp_allreduce(port, values, counts[i], PP_INT64, PP_SUM));
        assert_int_equal(values[counts[i] - 1], (counts[i] - 1) * (size_t)ranks);
    }
}

TEST(collectives_pass_any_number_of_parcels_that_are_deferred, .ranks = UP_TO(3))
{
    register_patient();
    start_linked();
    in_every_case(run_collectives, NULL);
}

TEST(collectives_pass_them_through_the_smallest_queues, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES)
{
    register_patient();
    start_linked();
    in_every_case(run_collectives, NULL);
}

/* ---- Replies ---- */

enum { CALLS = 30 };
static struct outcome outcomes[CALLS];

static void call_the_rank_before(void)
{
    ended = held_count = 0;
    meet_making_progress();
    for (size_t i = 0; i < CALLS; i++)
        ask(port, (rank + last) % ranks, hold, i, 8, -1, &outcomes[i]);
    ok(pp_quiesce(port));
    meet_making_progress();
}

static void answer_and_await_answers(void)
{
    for (int i = 0; i < CALLS; i++) {
        const size_t size = size_by_path[i % 3];
        pp_status status;
        while ((status = i % 2 ? pp_reply(port, held[i], bytes, size)
                               : pp_post_reply(port, held[i], bytes, size, NULL, 0,
                                               (pp_done){0})) == PP_AGAIN)
            ok(pp_wait(port, -1));
        check_ok(status);
        pp_release(port, held[i]);
    }
    await(ended == CALLS);
    for (int i = 0; i < CALLS; i++)
        assert_int_equal(outcomes[i].size, size_by_path[i % 3]);
}

TEST(replies_pass_any_number_of_parcels_that_are_deferred, .ranks = UP_TO(2))
{
    register_patient();
    register_callees();
    start_linked();
    in_every_case(answer_and_await_answers, call_the_rank_before);
}

HANDLER(send_many_then_reply)
{
    for (int i = 0; i < 100; i++)
        send_numbered(lane, parcel->source, 3000);
    ok(pp_reply(lane, parcel, &traffic->next_to[parcel->source], 8));
}

HANDLER(check_parcels_before)
{
    assert_int_equal(traffic->next_from[parcel->source], *(const uint64_t *)parcel->data);
    ended++;
}

/* The ordered parcels lack credit only for a while, so they are not blocked. */
TEST(reply_keeps_its_place_among_parcels_that_are_not_deferred, .ranks = 2,
     .settings = "credit_window=16K")
{
    const pp_action action = action_named("both", send_many_then_reply);
    register_patient();
    start_linked();
    if (rank == 1)
        ok(post_patient(0, patient[1], 8));
    if (rank == 0) {
        poll_until(asked > 0);
        for (int i = 0; i < 10; i++)
            ok(pp_call(port, 1, action, NULL, 0, -1, check_parcels_before, NULL, NULL));
        await(ended == 10);
    }
    has_room = true;
}

/* ---- Cost ---- */

TEST(progress_round_asks_about_few_parcels_however_many_are_deferred, .ranks = 2,
     .settings = "credit_window=64M")
{
    const long count = is_small ? 1000 : 5000;
    static int marks;
    pp_action mark;
    ok(pp_register(port, "mark", count_into, &marks, &mark));
    register_patient();
    start_linked();
    for (int i = 0; rank == 0 && i < count; i++)
        while (post_patient(1, patient[1], 8) == PP_AGAIN)
            ok(pp_wait(port, -1));
    if (rank == 0) {
        ok(pp_send(port, 1, mark, NULL, 0));
        return;
    }
    long passes = 0;
    for (; marks == 0; passes++)
        pp_progress(port);
    /* A placer is asked up to three times as a parcel arrives. */
    assert_in_range(asked, count, 3 * count + 200 * passes);
    asked = 0;
    pp_progress(port);
    assert_in_range(asked, 1, 200);
    /* A rank that sleeps still comes to every one of them. */
    has_room = true;
    await(handled == count);
}

/* ---- Losses ---- */

static long asked_at_loss = -1;

static void note_loss(UNUSED pp_port *lane, UNUSED int lost, UNUSED void *user)
{
    asked_at_loss = asked;
}

static void lose_the_sender(bool has_room_afterwards)
{
    register_patient();
    pp_on_peer_lost(port, note_loss, NULL);
    start_linked();
    for (size_t i = 0; rank == 0 && i < 2 * COUNT_OF(sizes); i++)
        ok(post_patient(1, patient[i % 2], sizes[i / 2]));
    if (rank == 1)
        poll_until(asked > 100);
    meet_making_progress();
    if (rank == 0)
        _exit(0);
    await(asked_at_loss >= 0);
    has_room = has_room_afterwards;
    close_after_loss();
    assert_int_equal(asked, asked_at_loss);
    assert_int_equal(handled, 0);
}

TEST(parcels_of_a_lost_rank_that_are_deferred_do_not_hang_the_close, .ranks = 2)
{
    lose_the_sender(false);
}

TEST(parcels_of_a_lost_rank_that_are_deferred_get_no_callback_after_its_handler, .ranks = 2)
{
    lose_the_sender(true);
}
