/* The pacer, on a link that carries its slices in order at a set speed, by a virtual clock. */
#include <stdlib.h>

#include "base/bytes.h"
#include "base/units.h"
#include "providers/ofi/common/pacer.h"
#include "tests/test.h"

#define MIB ((uint64_t)PPI_MIB)
#define MS PPI_MILLISECOND

enum { MOST_SLICES = 8192, SIGNAL = 2, STRIPE = 2 | PPI_STRIPE_TAG };

struct posted {
    struct ppi_transfer slice;
    struct ppi_operation *operation;
    uint64_t reported_at;
    bool is_reported;
};

/* The test's own operation. */
struct request {
    int ends;
    bool has_failed;
    uint64_t ended_at;
};

static struct fixture {
    struct ppi_pacer_kind kind;
    struct ppi_pacers pacers;
    struct ppi_pacer pacer;
    uint64_t now, busy_until, round_trip;
    double bytes_a_nanosecond;
    bool has_no_room, is_broken;
    struct posted posted[MOST_SLICES];
    size_t count;
} test;

static uint64_t now(void)
{
    return test.now;
}

static uint64_t time_for(uint64_t size)
{
    return (uint64_t)((double)size / test.bytes_a_nanosecond);
}

static enum ppi_outcome post(struct ppi_link *link, const struct ppi_transfer *slice,
                             struct ppi_operation *operation, bool is_partial)
{
    (void)link;
    if (test.has_no_room)
        return PPI_NO_ROOM;
    assert_true(test.count < MOST_SLICES);
    assert_false(is_partial && slice->tag != 0);
    for (size_t i = 0; i < test.count && !test.kind.is_ordered && !is_partial; i++)
        assert_true(test.posted[i].is_reported || test.posted[i].slice.key != slice->key);
    test.busy_until = ppi_max(test.busy_until, test.now) + time_for(slice->size);
    const bool is_early = test.kind.is_buffered && (is_partial || slice->tag != 0);
    test.posted[test.count++] = (struct posted){
        *slice, operation, test.busy_until + (is_early ? 0 : test.round_trip), !operation};
    return operation ? PPI_POSTED : PPI_COPIED;
}

static int poll_link(struct ppi_rail *rail, struct ppi_event *events, int most)
{
    (void)rail;
    int count = 0;
    for (struct posted *at = test.posted; at < test.posted + test.count && count < most; at++)
        if (!at->is_reported && (test.is_broken || at->reported_at <= test.now)) {
            at->is_reported = true;
            events[count++] = (struct ppi_event){test.is_broken ? PPI_EVENT_FAILED : PPI_EVENT_DONE,
                                                 .operation = at->operation};
        }
    return count;
}

static void set_up(double gigabits, uint64_t round_trip, bool is_ordered, bool is_buffered)
{
    test = (struct fixture){.kind = {post, MIB, now, is_ordered, is_buffered},
                            .round_trip = round_trip,
                            .bytes_a_nanosecond = gigabits / 8};
    ppi_pacers_init(&test.pacers);
    ppi_pacer_init(&test.pacer, &test.pacers, NULL);
}

/* The key tells the transfers apart. Nothing touches their memory. */
static enum ppi_outcome submit(struct request *request, uint64_t size, uint64_t tag)
{
    const struct ppi_transfer transfer = {&test, size, 0, (uintptr_t)request, .tag = tag};
    return ppi_pacer_submit(&test.pacer, &test.kind, &transfer, (void *)request);
}

static void step(void)
{
    struct ppi_event events[2];
    test.now += 50 * PPI_MICROSECOND;
    for (int count; (count = ppi_pacers_poll(&test.pacers, poll_link, NULL, events, 2)) > 0;)
        for (int i = 0; i < count; i++) {
            struct request *request = (void *)events[i].operation;
            assert_int_equal(request->ends++, 0);
            request->has_failed = events[i].kind == PPI_EVENT_FAILED;
            request->ended_at = test.now;
        }
}

static void run_until_over(const struct request *request)
{
    while (request->ends == 0) {
        assert_true(test.now < 10 * PPI_SECOND);
        step();
    }
}

static void check_slices(const struct request *request, uint64_t size, uint64_t tag)
{
    uint64_t offset = 0;
    for (const struct posted *at = test.posted; at < test.posted + test.count; at++) {
        if (at->slice.key != (uintptr_t)request)
            continue;
        assert_int_equal(at->slice.address, offset);
        assert_int_equal((uintptr_t)at->slice.local - (uintptr_t)&test, offset);
        offset += at->slice.size;
        assert_int_equal(at->slice.tag, offset == size ? tag : 0);
    }
    assert_int_equal(offset, size);
    assert_false(request->has_failed);
}

static void test_queue_stays_short_and_the_link_busy(void **state)
{
    (void)state;
    const double speeds[] = {2, 2, 100};
    const uint64_t round_trips[] = {MS / 10, 5 * MS, MS / 10};
    for (int i = 0; i < 3 * 3; i++) {
        set_up(speeds[i / 3], round_trips[i / 3], i % 3 > 0, i % 3 == 2);
        const uint64_t size = (uint64_t)speeds[i / 3] * 128 * MIB + 5;
        struct request bulk = {0};
        assert_int_equal(submit(&bulk, size, STRIPE), PPI_POSTED);
        for (; bulk.ends == 0; step())
            assert_true(test.busy_until < test.now + 9 * MS + 2 * test.round_trip);
        assert_in_range(bulk.ended_at, time_for(size), time_for(size) * 103 / 100);
        check_slices(&bulk, size, STRIPE);
    }
}

static void test_puts_through_a_socket_do_not_wait_for_each_others_delivery(void **state)
{
    (void)state;
    struct request puts[64] = {0};
    set_up(2, 4 * MS, true, true);
    for (size_t i = 0; i < 64; i++)
        submit(&puts[i], MIB, 0);
    for (size_t i = 0; i < 64; i++) {
        run_until_over(&puts[i]);
        check_slices(&puts[i], MIB, 0);
    }
    assert_in_range(test.now, 0, time_for(64 * MIB) * 103 / 100 + test.round_trip);
}

static void test_short_transfers_pass_long_ones_and_starve_none(void **state)
{
    (void)state;
    static struct request bulk[4], brief[1000];
    set_up(2, MS / 10, true, true);
    for (size_t i = 0; i < 4; i++)
        submit(&bulk[i], 16 * MIB, STRIPE);
    for (size_t i = 0; i < 1000; i++)
        submit(&brief[i], MIB / 2, STRIPE);
    run_until_over(&brief[0]);
    assert_in_range(test.now, 0, 10 * MS);
    run_until_over(&bulk[3]);
    assert_int_equal(brief[200].ends, 0);
    run_until_over(&brief[999]);
}

static void test_signals_keep_their_order(void **state)
{
    (void)state;
    struct request bulk = {0}, first = {0}, second = {0};
    set_up(2, MS / 10, true, true);
    submit(&bulk, 8 * MIB, STRIPE);
    submit(&first, 4 * MIB, SIGNAL);
    submit(&second, 100, 2 * SIGNAL);
    assert_int_equal(submit(NULL, 8, 3 * SIGNAL), PPI_NO_ROOM);
    run_until_over(&second);
    assert_int_equal(first.ends, 1);
    assert_int_equal(submit(NULL, 8, 3 * SIGNAL), PPI_COPIED);
    run_until_over(&bulk);
}

static void test_link_with_no_room_is_tried_again(void **state)
{
    (void)state;
    struct request bulk = {0};
    set_up(2, MS / 10, true, false);
    test.has_no_room = true;
    assert_int_equal(submit(&bulk, 4 * MIB, 0), PPI_POSTED);
    step();
    test.has_no_room = false;
    run_until_over(&bulk);
    check_slices(&bulk, 4 * MIB, 0);
}

static void test_closing_fails_each_transfer_once_after_its_slices(void **state)
{
    (void)state;
    struct request begun = {0}, waiting[5] = {0};
    set_up(2, MS / 10, true, false);
    submit(&begun, 8 * MIB, STRIPE);
    for (size_t i = 0; i < 5; i++)
        submit(&waiting[i], 8 * MIB, STRIPE);
    ppi_pacer_close(&test.pacer);
    assert_true(ppi_pacers_have_events(&test.pacers));
    step();
    for (size_t i = 0; i < 5; i++)
        assert_true(waiting[i].has_failed);
    assert_int_equal(begun.ends, 0);
    /* Even if those slices succeed. */
    run_until_over(&begun);
    assert_true(begun.has_failed);
    assert_int_equal(test.count, 2);
    assert_int_equal(test.pacers.transfer_count, 0);
}

static void test_failed_slice_fails_its_transfer(void **state)
{
    (void)state;
    struct request bulk = {0};
    set_up(2, MS / 10, true, false);
    submit(&bulk, 8 * MIB, STRIPE);
    test.is_broken = true;
    step();
    assert_true(bulk.has_failed);
    assert_int_equal(test.count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_queue_stays_short_and_the_link_busy),
        cmocka_unit_test(test_puts_through_a_socket_do_not_wait_for_each_others_delivery),
        cmocka_unit_test(test_short_transfers_pass_long_ones_and_starve_none),
        cmocka_unit_test(test_signals_keep_their_order),
        cmocka_unit_test(test_link_with_no_room_is_tried_again),
        cmocka_unit_test(test_closing_fails_each_transfer_once_after_its_slices),
        cmocka_unit_test(test_failed_slice_fails_its_transfer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
