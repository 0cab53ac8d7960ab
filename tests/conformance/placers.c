/* Placers choose where chunks land, may put a parcel off, and may refuse it. */
#include "harness/region.h"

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

/* Defers each parcel three times, and counts those attempts in the parcel's context. */
PLACER(place_at_fourth_attempt)
{
    int *attempts = *context;
    if (!attempts) {
        attempts = *context = allocate(sizeof *attempts);
        *attempts = 0;
        (*(int *)user)++;
    }
    if (++*attempts < 4)
        return PP_AGAIN;
    chunks[0].data = allocate(chunks[0].size);
    return PP_OK;
}

HANDLER(check_attempts)
{
    assert_int_equal(*(int *)parcel->context, 4);
    check_pattern(parcel->chunks[0].data, parcel->chunks[0].size, 0);
    free((void *)parcel->chunks[0].data);
    free(parcel->context);
    accepted++;
}

TEST(placer_finds_its_context_when_it_is_asked_again, .ranks = UP_TO(2))
{
    const int paths = COUNT_OF(size_by_path);
    int contexts = 0;
    pp_action actions[2];
    for (int i = 0; i < 2; i++) {
        ok(pp_register(port, i ? "unordered" : "ordered", check_attempts, &contexts, &actions[i]));
        ok(pp_set_placer(port, actions[i], place_at_fourth_attempt));
    }
    ok(pp_set_unordered(port, actions[1]));
    start();
    uint8_t *from = allocate(size_by_path[paths - 1]);
    fill_pattern(from, size_by_path[paths - 1], 0);
    for (int i = 0; i < 2 * paths; i++) {
        const pp_chunk chunk = {from, size_by_path[i % paths]};
        if (rank == 0)
            ok(pp_post(port, last, actions[i / paths], NULL, 0, &chunk, 1, (pp_done){0}));
        ok(pp_quiesce(port));
    }
    assert_int_equal(accepted, rank == last ? 2 * paths : 0);
    assert_int_equal(contexts, accepted);
    free(from);
}

static uint8_t *told;

PLACER(place_where_told)
{
    chunks[0].data = told;
    return PP_OK;
}

/* On shm, that distance decides how bytes are copied; and so many transfers try every way. */
TEST(chunks_land_at_any_distance_from_their_page_offset, .ranks = UP_TO(2))
{
    const size_t distances[] = {0, 1, 16, 31, 32, 4095}, sizes[] = {9001, 300 * KIB + 1};
    const size_t page = 4 * KIB, room = 312 * KIB;
    uint8_t *from = aligned_alloc(page, room), *to = aligned_alloc(page, room);
    int handled = 0, done = 0;
    pp_action action;
    ok(pp_register(port, "placed", count_into, &handled, &action));
    ok(pp_set_placer(port, action, place_where_told));
    start();
    for (int i = 0; i < 48; i++) {
        const pp_chunk chunk = {from + i, sizes[i % 2]};
        fill_pattern(from + i, chunk.size, (uint64_t)i);
        told = (uint8_t *)memset(to, 0, room) + i + distances[i / 2 % 6];
        meet();
        if (rank == 0)
            ok(pp_post(port, last, action, NULL, 0, &chunk, 1, counting(&done)));
        ok(pp_quiesce(port));
        if (rank == last) {
            check_zeros(to, (size_t)(told - to));
            check_pattern(told, chunk.size, (uint64_t)i);
            check_zeros(told + chunk.size, page);
        }
    }
    assert_int_equal(handled + done, ranks == 1 ? 96 : 48);
    free(from);
    free(to);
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

HANDLER(take_the_room)
{
    has_room = false;
}

TEST(placer_sees_what_earlier_handlers_of_other_actions_did, .ranks = UP_TO(2))
{
    static const char large[2 * MIB];
    pp_action take_room = action_named("take room", take_the_room);
    start_placing();
    if (rank == 0) {
        ok(pp_post(port, last, take_room, NULL, 0, &(pp_chunk){large, sizeof large}, 1,
                   (pp_done){0}));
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

TEST(quiesce_waits_for_a_parcel_that_was_deferred, .ranks = UP_TO(2))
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

PLACER(place_only_the_first)
{
    static char first[1];
    chunks[0].data = first;
    return PP_OK;
}

HANDLER(count_failure)
{
    assert_int_equal(parcel->status, PP_ERR_ARGUMENT);
    assert_non_null(strstr(pp_last_error(), "the placer of 'careless' left a chunk"));
    ++*(int *)user;
}

TEST(chunk_left_with_no_place_fails_its_parcel, .ranks = UP_TO(2))
{
    int failures = 0, status = -1;
    pp_action careless;
    ok(pp_register(port, "careless", count_failure, &failures, &careless));
    ok(pp_set_placer(port, careless, place_only_the_first));
    start();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(size_by_path); i++) {
        const pp_chunk chunks[] = {{bytes, 1}, {bytes, size_by_path[i]}};
        ok(pp_post(port, last, careless, NULL, 0, chunks, 2, (pp_done){note_status, &status}));
    }
    ok(pp_quiesce(port));
    assert_int_equal(failures, rank == last ? COUNT_OF(size_by_path) : 0);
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
