/* Placers choose where chunks land, may put a parcel off, and may refuse it. Unordered actions are
 * here too, since a placer is how a test holds a transfer up. */
#include "harness/harness.h"

static int asked, accepted;
static bool has_room = true;

/* What the placer saw and chose. */
struct placement {
    size_t size;
    pp_chunk chunks[];
};

PLACER(place_in_new_blocks)
{
    asked++;
    if (!has_room)
        return PP_AGAIN;
    assert_false(traffic->in_callback);
    assert_ptr_equal(lane, port);
    assert_int_equal(parcel->source, 0);
    struct placement *placement =
        allocate(sizeof *placement + parcel->chunk_count * sizeof *chunks);
    placement->size = parcel->size;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        chunks[i].data = allocate(chunks[i].size);
        placement->chunks[i] = chunks[i];
    }
    *context = placement;
    accepted++;
    return PP_OK;
}

HANDLER(check_and_free_blocks)
{
    struct placement *placement = parcel->context;
    if (parcel->chunk_count == 0) {
        assert_null(placement);
        return;
    }
    assert_int_equal(parcel->size, placement->size);
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        assert_ptr_equal(parcel->chunks[i].data, placement->chunks[i].data);
        assert_int_equal(parcel->chunks[i].size, placement->chunks[i].size);
        free((void *)placement->chunks[i].data);
    }
    free(placement);
}

/* Rank 0's parcels may come while the last rank is still in pp_start. They are placed too. */
static void start_placing(void)
{
    start();
    ok(pp_set_placer(port, numbered, place_in_new_blocks));
    traffic->then = check_and_free_blocks;
}

TEST(chunks_land_where_the_placer_says_on_each_path, .ranks = UP_TO(2))
{
    start_placing();
    for (size_t i = 0; rank == 0 && i < 9; i++) {
        const size_t chunk_sizes[] = {size_by_path[i % 3], 0, 17};
        post_numbered(port, last, size_by_path[i / 3], chunk_sizes, 3);
    }
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank == last ? 9 : 0);
    assert_int_equal(asked, traffic->handled);
}

TEST(placer_places_10000_chunks, .ranks = UP_TO(2))
{
    static size_t sizes[10000];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = random_below(1000);
    start_placing();
    if (rank == 0)
        post_numbered(port, last, 8, sizes, COUNT_OF(sizes));
    if (rank == last)
        await(traffic->handled == 1);
}

TEST(random_parcels_are_placed_through_the_smallest_queues, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES)
{
    start_placing();
    for (int i = 0; rank == 0 && i < SCALED(3000); i++)
        send_random(port, last);
    if (rank == last)
        await(traffic->handled == SCALED(3000));
}

TEST(placer_is_not_asked_about_a_parcel_without_chunks, .ranks = UP_TO(2))
{
    start_placing();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(size_by_path); i++)
        send_numbered(port, last, size_by_path[i]);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank == last ? COUNT_OF(size_by_path) : 0);
    assert_int_equal(asked, 0);
}

HANDLER(shut_the_door)
{
    has_room = false;
}

TEST(placer_sees_what_earlier_handlers_of_other_actions_did, .ranks = UP_TO(2))
{
    static const char large[2 * MIB];
    pp_action shut = action_named("shut", shut_the_door);
    start_placing();
    if (rank == 0) {
        ok(pp_post(port, last, shut, NULL, 0, &(pp_chunk){large, sizeof large}, 1, (pp_done){0}));
        post_chunk(port, last, 8);
    }
    if (rank == last) {
        poll_until(asked > 0);
        assert_int_equal(accepted, 0);
        has_room = true;
        await(traffic->handled == 1);
    }
}

TEST(placer_is_asked_again_while_later_parcels_wait, .ranks = UP_TO(2))
{
    start_placing();
    for (size_t i = 0; i < COUNT_OF(size_by_path); i++) {
        has_room = false;
        asked = 0;
        if (rank == 0) {
            post_chunk(port, last, size_by_path[i]);
            post_numbered(port, last, 8, NULL, 0);
        }
        if (rank == last) {
            poll_until(asked >= 10);
            assert_int_equal(traffic->handled, 2 * i);
            /* The library cannot know of this, so even a sleeping rank must ask again. */
            has_room = true;
            await(traffic->handled == 2 * i + 2);
            assert_int_equal(accepted, i + 1);
        }
        meet_making_progress();
    }
}

PLACER(place_at_the_fifth_asking)
{
    has_room = asked % 5 == 4;
    return place_in_new_blocks(lane, parcel, chunks, context, user);
}

TEST(quiesce_waits_for_a_parcel_that_was_put_off, .ranks = UP_TO(2))
{
    start_placing();
    ok(pp_set_placer(port, numbered, place_at_the_fifth_asking));
    for (size_t i = 0; rank == 0 && i < COUNT_OF(size_by_path); i++)
        post_chunk(port, last, size_by_path[i]);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank == last ? COUNT_OF(size_by_path) : 0);
}

/* ---- Refusing ---- */

static const char bytes[4 * MIB];
static pp_action echo;

HANDLER(must_not_run)
{
    fail_msg("a refused parcel was handled");
}

PLACER(refuse)
{
    assert_string_equal(parcel->data, "body");
    assert_ptr_equal(user, &asked);
    asked++;
    return PP_ERR_MEMORY;
}

DONE(note_status)
{
    *(int *)user = (int)status;
    if (status != PP_OK)
        assert_non_null(strstr(pp_last_error(), "rank"));
}

TEST(refused_parcel_is_dropped_and_the_next_arrives, .ranks = UP_TO(2))
{
    pp_action unwanted;
    ok(pp_register(port, "unwanted", must_not_run, &asked, &unwanted));
    ok(pp_set_placer(port, unwanted, refuse));
    start_linked();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(size_by_path); i++) {
        const pp_chunk chunk = {bytes, size_by_path[i]};
        int status = -1;
        ok(pp_post(port, last, unwanted, "body", 5, &chunk, 1, (pp_done){note_status, &status}));
        send_numbered(port, last, 8);
        await(status != -1);
        /* The smaller chunks were copied, so their `done` need not wait for the answer. */
        assert_true(status == PP_ERR_REFUSED || (status == PP_OK && i < 2));
    }
    ok(pp_quiesce(port));
    assert_int_equal(asked, rank == last ? COUNT_OF(size_by_path) : 0);
    assert_int_equal(traffic->handled, asked);
    assert_int_equal(counter("parcels_handled"), ranks + 2 * asked);
}

PLACER(answer_and_refuse)
{
    fails(PP_ERR_STATE, "", pp_flush(lane));
    assert_int_equal(pp_progress(lane), 0);
    ok(pp_send(lane, parcel->source, echo, NULL, 0));
    asked++;
    return PP_ERR_REFUSED;
}

TEST(placer_may_send_but_not_block, .ranks = UP_TO(2))
{
    static int echoes;
    ok(pp_register(port, "echo", count_into, &echoes, &echo));
    pp_action unwanted = action_named("unwanted", must_not_run);
    ok(pp_set_placer(port, unwanted, answer_and_refuse));
    start_linked();
    for (int i = 0; rank == 0 && i < (int)COUNT_OF(size_by_path); i++) {
        const pp_chunk chunk = {bytes, size_by_path[i]};
        ok(pp_post(port, last, unwanted, NULL, 0, &chunk, 1, (pp_done){0}));
        await(echoes == i + 1);
    }
    /* The refusal is the only event here. */
    if (rank == last)
        await(asked == COUNT_OF(size_by_path));
}

/* ---- Unordered actions ---- */

static int small_handled, large_handled;

HANDLER(on_large)
{
    large_handled++;
    check_and_free_blocks(lane, parcel, user);
}

enum when { BEFORE_START, AFTER_START };

/* A large parcel is held up by its placer, and a small one follows it. */
static void overtake(bool large_is_unordered, enum when when)
{
    pp_action small, large = action_named("large", on_large);
    ok(pp_register(port, "small", count_into, &small_handled, &small));
    ok(pp_set_placer(port, large, place_in_new_blocks));
    pp_action unordered = large_is_unordered ? large : small;
    /* Before the start, one rank's word holds for the job; afterwards, the receiver's counts. */
    if (when == BEFORE_START && rank == 0)
        ok(pp_set_unordered(port, unordered));
    start_linked();
    if (when == AFTER_START && rank == last)
        ok(pp_set_unordered(port, unordered));

    has_room = false;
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

/* ---- The budget ---- */

PLACER(wait_for_the_other_parcel)
{
    static char place[8];
    asked++;
    chunks[0].data = place;
    return traffic->handled > 0 ? PP_OK : PP_AGAIN;
}

TEST(parcel_that_is_put_off_does_not_keep_the_budget_from_others, .ranks = 3,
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

/* Ranks 0 and 1 stop with more under way than the whole budget, and more announced. */
TEST(senders_that_stop_in_mid_rendezvous_do_not_keep_the_budget_from_others, .ranks = 4,
     .settings = "receive_budget=1M")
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
        ok(pp_send(port, 3, mark, &(char[FRAME_BODY]){0}, FRAME_BODY));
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
