/* The parcels of a queued action wait for pp_take, and a full queue holds its senders back. */
#include "harness/asking.h"

enum { BATCH = 50 };

static pp_action queued;

/* From here on the harness sends its numbered parcels to the queued action. */
static void start_queued(void)
{
    ok(pp_register_queued(port, "queued", &queued));
    register_callees();
    start_linked();
    numbered = queued;
    memset(traffic, 0, sizeof traffic);
}

/* Takes and checks what is queued, and returns how many that was. */
static int take_numbered(void)
{
    const pp_parcel *parcels[BATCH];
    const int count = pp_take(port, parcels, 1 + (int)random_below(BATCH));
    for (int i = 0; i < count; i++) {
        check_numbered(parcels[i], traffic->next_from[parcels[i]->source]++);
        pp_release(port, parcels[i]);
    }
    traffic->handled += (uint64_t)count;
    return count;
}

static void take_until(uint64_t total)
{
    while (HERE("take_until"), traffic->handled < total)
        if (take_numbered() == 0)
            ok(pp_wait(port, -1));
}

static const pp_parcel *take_one(void)
{
    const pp_parcel *parcel;
    await(pp_take(port, &parcel, 1) == 1);
    return parcel;
}

TEST(parcels_of_every_shape_are_taken_in_order, .ranks = UP_TO(2))
{
    const int count = SCALED(3000);
    start_queued();
    for (int i = 0; rank == 0 && i < count; i++) {
        send_random(port, last);
        while (take_numbered() > 0)
            continue;
    }
    if (rank == last)
        take_until((uint64_t)count);
    ok(pp_quiesce(port));
    assert_int_equal(take_numbered(), 0);
    assert_int_equal(counter("parcels_handled") >= (uint64_t)count, rank == last);
}

TEST(runs_of_equal_parcels_stay_intact_while_they_are_kept, .ranks = UP_TO(2))
{
    enum { EACH = 700 };
    static const size_t sizes[] = {0, 1, 8, 13, 512, 513, 2000};
    enum { TOTAL = EACH * COUNT_OF(sizes) };
    static const pp_parcel *parcels[TOTAL];
    start_queued();
    for (size_t i = 0; rank == 0 && i < TOTAL; i++)
        send_numbered(port, last, sizes[i / EACH]);
    ok(pp_quiesce(port));
    if (rank != last)
        return;
    assert_int_equal(pp_take(port, parcels, 0), 0);
    assert_int_equal(pp_take(port, parcels, TOTAL), TOTAL);
    for (size_t i = TOTAL; i-- > 0;) {
        const pp_parcel *again;
        ok(pp_keep(port, parcels[i], &again));
        pp_release(port, parcels[i]);
        assert_int_equal(again->size, sizes[i / EACH]);
        check_numbered(again, i);
        pp_release(port, again);
    }
    fails(PP_ERR_STATE, "nor kept", pp_keep(port, parcels[0], &parcels[1]));
}

TEST(taken_call_is_answered_or_refused_by_its_release, .ranks = UP_TO(2))
{
    struct outcome outcomes[3] = {0};
    start_queued();
    for (size_t i = 0; rank == 0 && i < 3; i++)
        ask(port, last, queued, i, i == 1 ? 6000 : 8, -1, &outcomes[i]);
    if (rank == 0)
        ok(pp_send(port, last, queued, "", 1));
    for (int i = 0; rank == last && i < 4; i++) {
        const pp_parcel *request = take_one();
        if (i < 2)
            ok(pp_reply(port, request, request->data, 8));
        else if (i == 3)
            fails(PP_ERR_STATE, "no call", pp_reply(port, request, "", 0));
        pp_release(port, request);
    }
    if (rank != 0)
        return;
    await(ended == 3);
    has_reply(&outcomes[0], 0);
    has_reply(&outcomes[1], 1);
    has_failed(&outcomes[2], PP_ERR_REFUSED, "");
}

PLACER(place_in_context)
{
    chunks[0].data = *context = allocate(chunks[0].size);
    return PP_OK;
}

TEST(placer_places_a_queued_parcel, .ranks = UP_TO(2))
{
    start_queued();
    ok(pp_set_placer(port, queued, place_in_context));
    meet();
    for (size_t i = 0; i < COUNT_OF(size_by_path); i++) {
        if (rank == 0)
            post_chunk(port, last, size_by_path[i]);
        if (rank != last)
            continue;
        const pp_parcel *parcel = take_one();
        check_numbered(parcel, i);
        assert_ptr_equal(parcel->chunks[0].data, parcel->context);
        free(parcel->context);
        pp_release(port, parcel);
    }
}

enum { POSTED, RECEIVERS_POLLS };

/* Posts until nothing has been accepted for a while although the receiver has been polling, and
 * returns how many parcels that was. */
static uint64_t fill_queue(size_t size)
{
    for (long idle = 0, polls = 0; idle < 50;) {
        const bool has_polled = ranks == 1 || shared[RECEIVERS_POLLS] != polls;
        polls = shared[RECEIVERS_POLLS];
        const pp_status status = try_post_numbered(port, last, size, NULL, 0);
        idle = status == PP_OK ? 0 : idle + has_polled;
        if (status != PP_OK)
            pp_wait(port, 1);
        assert_in_range(traffic->posted * size, 0, 40 * MIB);
    }
    return traffic->posted;
}

static void start_with_full_queue(size_t size, bool is_unordered)
{
    start_queued();
    if (is_unordered)
        ok(pp_set_unordered(port, queued));
    meet();
    if (rank == 0)
        shared[POSTED] = (long)fill_queue(size);
    for (; shared[POSTED] == 0; shared[RECEIVERS_POLLS]++)
        pp_wait(port, 1);
    meet_making_progress();
}

#define SMALL_QUEUE "receive_budget=256K credit_window=64K"

static void check_held_back_until_taken(size_t size)
{
    start_with_full_queue(size, false);
    assert_true(rank != last || counter("parcels_handled") < (uint64_t)shared[POSTED]);
    if (rank == last)
        take_until((uint64_t)shared[POSTED]);
    meet_making_progress();
}

TEST(full_queue_holds_small_parcels_back, .ranks = UP_TO(2), .settings = SMALL_QUEUE)
{
    check_held_back_until_taken(40);
}

TEST(full_queue_holds_eager_parcels_back, .ranks = UP_TO(2), .settings = SMALL_QUEUE)
{
    check_held_back_until_taken(6000);
}

TEST(full_queue_holds_rendezvous_back, .ranks = UP_TO(2), .settings = SMALL_QUEUE)
{
    check_held_back_until_taken(MIB);
}

static void check_full_queue_blocks_nothing_else(bool is_unordered)
{
    start_with_full_queue(1000, is_unordered);
    ok(pp_barrier(port));
    if (rank == last) {
        struct outcome outcome = {0};
        ask(port, 0, echo, 7, 8, -1, &outcome);
        await(outcome.has_ended);
        has_reply(&outcome, 7);
    }
    ok(pp_quiesce(port));
    int count = 0;
    for (const pp_parcel *parcel; pp_take(port, &parcel, 1) == 1; count++)
        pp_release(port, parcel);
    assert_int_equal(count, rank == last ? shared[POSTED] : 0);
}

TEST(full_queue_holds_up_no_reply_collective_or_quiescence, .ranks = 2, .settings = SMALL_QUEUE)
{
    check_full_queue_blocks_nothing_else(false);
}

TEST(nor_does_it_with_an_unordered_action, .ranks = 2, .settings = SMALL_QUEUE)
{
    check_full_queue_blocks_nothing_else(true);
}

TEST(port_closes_with_a_full_queue, .ranks = UP_TO(2), .settings = SMALL_QUEUE)
{
    start_with_full_queue(1000, false);
    close_port();
    assert_int_equal(traffic->done, traffic->posted);
}

TEST(senders_take_turns_at_a_full_queue, .ranks = 4,
     .settings = "receive_budget=16K credit_window=64K")
{
    const uint64_t each = SCALED(20000);
    start_queued();
    for (uint64_t i = 0; rank != last && i < each; i++)
        send_numbered(port, last, 100);
    if (rank == last)
        take_until(3 * each);
    ok(pp_quiesce(port));
    assert_int_equal(take_numbered(), 0);
}

static atomic_int taken;

THREAD(take_and_release)
{
    while (taken < SCALED(100000)) {
        const pp_parcel *parcels[BATCH];
        const int count = pp_take(port, parcels, BATCH);
        for (int i = 0; i < count; i++) {
            uint64_t number;
            memcpy(&number, parcels[i]->data, sizeof number);
            shared[0] += (long)number;
            pp_release(port, parcels[i]);
        }
        taken += count;
        if (count == 0)
            pp_wait(port, 1);
    }
    return NULL;
}

TEST(threads_take_each_parcel_once, .ranks = 2, .settings = MULTI " " SMALL_QUEUE)
{
    const uint64_t count = SCALED(100000);
    start_queued();
    for (uint64_t number = 0; rank == 0 && number < count; number++)
        ok(pp_send(port, 1, queued, &number, sizeof number));
    if (rank == 1)
        run_threads(take_and_release, 3);
    ok(pp_quiesce(port));
    assert_int_equal(shared[0], count * (count - 1) / 2);
}

TEST(registering_a_queued_action_checks_its_name, .ranks = 1)
{
    ok(pp_register_queued(port, "queued", &queued));
    fails(PP_ERR_ARGUMENT, "pp_register_queued: the action",
          pp_register_queued(port, "queued", &queued));
    fails(PP_ERR_ARGUMENT, "needs a name", pp_register_queued(port, NULL, &queued));
    assert_int_equal(pp_take(NULL, &(const pp_parcel *){0}, 1), 0);
}
