/* Scattered pieces: the spans of pp_get_many and pp_put_many, and a parcel's many chunks. */
#include "harness/region.h"

enum { MOST_SPANS = 100000, GAP = 3 };
#define REGION_SIZE (is_small ? 2 * MIB : 12 * MIB)

static pp_span spans[MOST_SPANS];
static size_t span_count;
static uint8_t *local;
static struct region region;
static int signals;
static bool resets;

/* If the test wants that, breaks the connections soon after a transfer has begun. */
static pp_status disturbed(pp_status posted)
{
    for (size_t i = random_below(8); resets && i > 0; i--)
        pp_wait(port, 1);
    if (resets)
        shared[0] += reset_connections();
    return posted;
}

/* The sizes repeat. The spans run backwards through the region, and have gaps at both ends. */
static void lay_out(const size_t *sizes, size_t size_count, size_t most)
{
    size_t at = 0;
    for (span_count = 0; span_count < most; span_count++) {
        const size_t size = sizes[span_count % size_count];
        if (at + size + GAP > REGION_SIZE)
            break;
        spans[span_count] = (pp_span){REGION_SIZE - at - size, local + at, size};
        at += size + GAP;
    }
}

static void check_spans_in(const uint8_t *memory, bool is_region)
{
    for (size_t i = 0; i < span_count; i++) {
        const uint8_t *bytes = is_region ? memory + spans[i].offset : spans[i].data;
        check_pattern(bytes, spans[i].size, i);
        check_zeros(is_region ? bytes - GAP : bytes + spans[i].size, GAP);
    }
}

SIGNAL(check_all_have_landed)
{
    assert_int_equal(value, 5);
    check_spans_in(region.data, true);
    signals++;
}

static void begin(enum memory memory)
{
    start_linked();
    open_region(&region, memory, REGION_SIZE, PP_READ | PP_WRITE, check_all_have_landed, NULL);
    local = allocate(REGION_SIZE);
}

static void end(void)
{
    close_region(&region);
    free(local);
}

static void put_and_get_back(const size_t *sizes, size_t size_count, size_t most)
{
    static const uint64_t value = 5;
    lay_out(sizes, size_count, most);
    for (int round = 0; round < 3; round++) {
        const bool has_signal = round == 0, has_done = round < 2;
        memset(region.data, 0, REGION_SIZE);
        memset(local, 0, REGION_SIZE);
        signals = 0;
        meet_making_progress();
        struct outcome put = {0}, get = {0};
        for (size_t i = 0; rank == 0 && i < span_count; i++)
            fill_pattern(spans[i].data, spans[i].size, i);
        if (rank == 0)
            ok(disturbed(pp_put_many(port, &region.of[last], spans, span_count,
                                     has_signal ? &value : NULL,
                                     has_done ? noting(&put) : NO_DONE)));
        await(rank != 0 || !has_done || put.is_known);
        ok(put.status);
        if (has_done)
            meet_making_progress();
        else
            ok(pp_quiesce(port));
        if (rank == last)
            check_spans_in(region.data, true);
        assert_int_equal(signals, has_signal && rank == last);
        if (rank == 0) {
            memset(local, 0, REGION_SIZE);
            ok(disturbed(pp_get_many(port, &region.of[last], spans, span_count, noting(&get))));
            await(get.is_known);
            ok(get.status);
            check_spans_in(local, false);
        }
        meet_making_progress();
    }
}

static void check_all_shapes(enum memory memory)
{
    begin(memory);
    put_and_get_back((size_t[]){4 * KIB}, 1, 512);
    put_and_get_back((size_t[]){16 * KIB}, 1, 100);
    put_and_get_back((size_t[]){0, 1, 4048, 4049, 64 * KIB - 1, 64 * KIB, 7, 300 * KIB}, 8, 41);
    put_and_get_back((size_t[]){5000, 100 * KIB}, 2, 6);
    put_and_get_back((size_t[]){8}, 1, 1);
    put_and_get_back((size_t[]){0}, 1, 3);
    put_and_get_back((size_t[]){1}, 1, 0);
    end();
}

TEST(spans_of_every_size_move_to_and_from_malloc_memory, .ranks = UP_TO(2))
{
    check_all_shapes(FROM_MALLOC);
}

TEST(spans_of_every_size_move_to_and_from_pp_alloc_memory, .ranks = UP_TO(2))
{
    check_all_shapes(FROM_PP_ALLOC);
}

TEST(spans_move_with_the_smallest_queues_and_frames, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES " max_frame_size=4K")
{
    check_all_shapes(FROM_MALLOC);
}

TEST(one_access_takes_a_hundred_thousand_spans, .ranks = UP_TO(2))
{
    begin(FROM_MALLOC);
    put_and_get_back((size_t[]){8, 13}, 2, SCALED(MOST_SPANS));
    assert_int_equal(span_count, SCALED(MOST_SPANS));
    end();
}

TEST(one_bad_span_keeps_every_byte_from_moving, .ranks = UP_TO(2))
{
    begin(FROM_PP_ALLOC);
    memset(local, 1, REGION_SIZE);
    lay_out((size_t[]){100}, 1, 10);
    const pp_remote *remote = &region.of[last];
    spans[9].offset = REGION_SIZE - 99;
    fails(PP_ERR_ACCESS, "(span 9)", pp_put_many(port, remote, spans, 10, NULL, NO_DONE));
    fails(PP_ERR_ACCESS, "outside", pp_get_many(port, remote, spans, 10, NO_DONE));
    spans[3].data = NULL;
    fails(PP_ERR_ARGUMENT, "(span 3)", pp_put_many(port, remote, spans, 9, NULL, NO_DONE));
    fails(PP_ERR_ARGUMENT, "spans is NULL", pp_get_many(port, remote, NULL, 1, NO_DONE));
    fails(PP_ERR_LIMIT, "at most", pp_get_many(port, remote, spans, SIZE_MAX, NO_DONE));
    ok(pp_quiesce(port));
    check_zeros(region.data, REGION_SIZE);
    assert_null(memchr(local, 0, REGION_SIZE));
    end();
}

TEST(spans_of_a_revoked_region_fail_once_and_send_no_signal, .ranks = UP_TO(2))
{
    begin(FROM_MALLOC);
    ok(pp_withdraw(port, &region.of[rank]));
    meet_making_progress();
    memset(local, 1, REGION_SIZE);
    for (size_t count = 2; rank == 0 && count < 4; count++) {
        lay_out((size_t[]){100, 20000, 100 * KIB}, 3, count);
        struct outcome put = {0}, get = {0};
        const pp_remote *remote = &region.of[last];
        assert_int_equal(
            outcome_of(port, pp_put_many(port, remote, spans, count, &(uint64_t){5}, noting(&put)),
                       &put),
            PP_ERR_ACCESS);
        assert_int_equal(
            outcome_of(port, pp_get_many(port, remote, spans, count, noting(&get)), &get),
            PP_ERR_ACCESS);
    }
    ok(pp_quiesce(port));
    check_zeros(region.data, REGION_SIZE);
    assert_int_equal(signals, 0);
    free_region(&region);
    free(local);
}

/* ---- Chunks ---- */

PLACER(place_apart)
{
    size_t total = 0;
    for (size_t i = 0; i < parcel->chunk_count; i++)
        total += chunks[i].size + GAP;
    uint8_t *end = (uint8_t *)(*context = allocate(total)) + total;
    for (size_t i = 0; i < parcel->chunk_count; i++)
        chunks[i].data = end -= chunks[i].size + GAP;
    return PP_OK;
}

HANDLER(free_context)
{
    free(parcel->context);
}

static void pass_chunks(void)
{
    static const size_t mixed[] = {0, 511, 512, 4000, 64 * KIB - 1, 64 * KIB, 7, 200 * KIB};
    static size_t sizes[3][512];
    const size_t counts[] = {is_small ? 100 : 512, is_small ? 40 : 200, 24};
    for (size_t i = 0; i < 512; i++) {
        sizes[0][i] = 4 * KIB;
        sizes[1][i] = 16 * KIB;
        sizes[2][i] = mixed[i % COUNT_OF(mixed)];
    }
    traffic->then = free_context;
    start_linked();
    for (int has_placer = 0; has_placer < 2; has_placer++) {
        ok(pp_set_placer(port, numbered, has_placer ? place_apart : NULL));
        meet();
        const uint64_t before = traffic->handled;
        for (size_t i = 0; rank == 0 && i < 6; i++)
            post_numbered(port, last, 8, sizes[i % 3], counts[i % 3]);
        ok(pp_quiesce(port));
        assert_int_equal(traffic->handled - before, rank == last ? 6 : 0);
    }
}

TEST(short_chunks_do_not_cost_a_stripe_each, .ranks = UP_TO(2))
{
    pass_chunks();
    /* A rank reads its own chunks where they lie, and efa's stripes are short. */
    if (ranks > 1 && !strstr(provider, "efa"))
        assert_in_range(counter("stripes"), 0, 300);
}

TEST(short_chunks_arrive_in_the_shortest_frames, .ranks = UP_TO(2), .settings = "max_frame_size=4K")
{
    pass_chunks();
}

TEST(spans_and_chunks_survive_connections_that_are_reset, .ranks = 2, .provider = "tcp",
     .settings = "log=off")
{
    static size_t sizes[200];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = 3000 + 100 * i;
    begin(FROM_MALLOC);
    resets = true;
    for (uint64_t round = 1; round <= 5; round++) {
        put_and_get_back((size_t[]){4 * KIB, 20000, 8, 100 * KIB}, 4, 60);
        if (rank == 0)
            post_numbered(port, 1, 8, sizes, COUNT_OF(sizes));
        ok(disturbed(PP_OK));
        ok(pp_quiesce(port));
        assert_int_equal(traffic->handled, rank == 1 ? round : 0);
    }
    assert_true(shared[0] > 0);
    end();
}

/* ---- The classic protocol ---- */

TEST(with_4k_frames_and_threshold_all_that_is_larger_goes_by_rma, .ranks = 2,
     .settings = "max_frame_size=4K rendezvous_threshold=4K")
{
    enum { SMALL = 20000 };
    start_linked();
    const uint64_t frames = counter("frames_sent"), pushed = counter("pushed_sent");
    const uint64_t rma_bytes = counter("rma_bytes");
    for (int i = 0; rank == 0 && i < SMALL; i++)
        send_numbered(port, 1, 8);
    ok(pp_flush(port));
    if (rank == 0)
        assert_true(counter("frames_sent") - frames >= SMALL * 8 / FRAME_BODY);
    uint64_t total = 0;
    for (size_t size = FRAME_BODY + 1; size < 200 * KIB; total += size, size *= 3)
        if (rank == 0)
            send_numbered(port, 1, size);
    ok(pp_quiesce(port));
    assert_int_equal(counter("pushed_sent"), pushed);
    assert_int_equal(counter("rma_bytes") - rma_bytes, total);
}

TEST(max_frame_size_bounds_the_pieces_of_an_eager_parcel, .ranks = 2,
     .settings = "max_frame_size=4K rendezvous_threshold=64K")
{
    start_linked();
    const uint64_t frames = counter("frames_sent");
    if (rank == 0) {
        send_numbered(port, 1, 40000);
        ok(pp_flush(port));
        assert_int_equal(counter("frames_sent") - frames, 10);
    }
    ok(pp_quiesce(port));
}
