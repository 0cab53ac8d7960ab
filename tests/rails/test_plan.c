/* The stripe plan: how it cuts, and how it fills wires of known speeds in virtual time. */
#include "base/bytes.h"
#include "base/units.h"
#include "core/link/routes/stripe_plan.h"
#include "tests/test.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
enum { MOST_WIRES = 8, MOST_QUEUED = 1024 };

static struct ppi_stripe_bounds usual_cut(uint64_t size, unsigned pairs, unsigned links)
{
    return (struct ppi_stripe_bounds){size, 512 * KIB, 64 * MIB, pairs, links};
}

/* Also checks the bounds on each. */
static uint64_t count_stripes(struct ppi_stripe_bounds cut)
{
    uint64_t count = 0;
    for (uint64_t left = cut.size; left > 0; count++) {
        uint64_t size = ppi_plan_even(&cut, left);
        assert_in_range(size, 1, ppi_min(left, cut.most));
        if (cut.most >= 2 * cut.least)
            assert_true(size >= cut.least || size == cut.size);
        left -= size;
    }
    return count;
}

static void there_are_as_many_stripes_as_links_rounded_up_to_a_multiple_of_the_pairs(void **state)
{
    (void)state;
    static const unsigned expected[] = {4, 4, 6, 4, 5, 6, 7, 8};
    for (unsigned pairs = 1; pairs <= 8; pairs++)
        assert_int_equal(count_stripes(usual_cut(48 * MIB + 1, pairs, 4)), expected[pairs - 1]);
    assert_int_equal(count_stripes(usual_cut(48 * MIB, 1, 1)), 1);
}

static void size_permitting(void **state)
{
    (void)state;
    assert_int_equal(count_stripes(usual_cut(1, 2, 4)), 1);
    assert_int_equal(count_stripes(usual_cut(MIB - 1, 2, 4)), 1);
    assert_int_equal(count_stripes(usual_cut(MIB, 2, 4)), 2);
    assert_int_equal(count_stripes(usual_cut(2 * MIB - 1, 2, 4)), 3);
}

static void no_stripe_passes_the_largest_size_which_beats_the_smallest(void **state)
{
    (void)state;
    assert_int_equal(count_stripes(usual_cut(64 * MIB, 1, 1)), 1);
    assert_int_equal(count_stripes(usual_cut(64 * MIB + 1, 1, 1)), 2);
    assert_int_equal(count_stripes(usual_cut(16384 * MIB, 1, 1)), 256);
    assert_int_equal(count_stripes((struct ppi_stripe_bounds){10001, 512 * KIB, 1000, 1, 1}), 11);
}

static void any_size_is_cut_within_the_bounds(void **state)
{
    (void)state;
    for (uint64_t size = 1; size < 3000; size += 7)
        for (uint64_t least = 1; least < 400; least += 57)
            for (uint64_t most = 1; most < 1000; most += 111)
                count_stripes(
                    (struct ppi_stripe_bounds){size, least, most, 1 + (unsigned)size % 3, 2});
}

/* Wires that each carry one stripe after another. */
struct wires {
    int count;
    uint64_t megabits[MOST_WIRES];
    struct ppi_throughput gauges[MOST_WIRES];
    uint64_t free_at[MOST_WIRES], carried[MOST_WIRES];
    uint64_t now, stripes;
};

struct flight {
    int wire;
    uint64_t size, ends_at;
};

/* Moves one buffer, and returns what part of the wires' whole speed that reached. */
static double move(struct wires *wires, uint64_t size)
{
    const struct ppi_stripe_bounds cut = usual_cut(size, (unsigned)wires->count, 1);
    const uint64_t start = wires->now;
    struct ppi_throughput *gauges[MOST_WIRES];
    uint64_t total = 0;
    for (int i = 0; i < wires->count; i++) {
        gauges[i] = &wires->gauges[i];
        total += wires->megabits[i];
    }
    struct flight flights[MOST_QUEUED];
    size_t flying = 0;
    for (uint64_t left = size, stripe = 0; left > 0 || flying > 0;) {
        int wire = left ? ppi_plan_next(&cut, left, gauges, wires->count, wires->now, &stripe) : -1;
        if (wire >= 0) {
            assert_in_range(stripe, ppi_min(cut.least, size), left);
            assert_true(flying < MOST_QUEUED);
            ppi_plan_note_begun(gauges, wires->count, wire, stripe, wires->now);
            wires->free_at[wire] =
                ppi_max(wires->free_at[wire], wires->now) + stripe * 8000 / wires->megabits[wire];
            flights[flying++] = (struct flight){wire, stripe, wires->free_at[wire]};
            wires->carried[wire] += stripe;
            wires->stripes++;
            left -= stripe;
            continue;
        }
        if (flying == 0)
            return 0; /* It is stuck. */
        struct flight *first = flights;
        for (struct flight *other = flights; other < flights + flying; other++)
            first = other->ends_at < first->ends_at ? other : first;
        wires->now = first->ends_at;
        ppi_plan_note_ended(gauges[first->wire], first->size, true, wires->now);
        *first = flights[--flying];
    }
    return (double)size * 8000 / (double)total / (double)(wires->now - start);
}

static double mean_of_moves(struct wires *wires, uint64_t size, int count)
{
    double slowness = 0;
    for (int i = 0; i < count; i++)
        slowness += 1 / move(wires, size);
    return count / slowness;
}

#define assert_reaches(part, least) assert_in_range((uint64_t)(100 * (part)), least, 100)

static void equal_wires_are_filled_from_the_first_transfer_on(void **state)
{
    (void)state;
    for (int count = 2; count <= MOST_WIRES; count *= 2)
        for (uint64_t size = 4 * MIB; size <= 256 * MIB; size *= 4) {
            struct wires wires = {count, .megabits = {0}};
            for (int i = 0; i < count; i++)
                wires.megabits[i] = 1000;
            /* The first may end one smallest stripe late. */
            assert_reaches(move(&wires, size), 100 * size / (size + (uint64_t)count * 513 * KIB));
            assert_reaches(mean_of_moves(&wires, size, 4), 98);
        }
}

static void a_faster_wire_takes_more_in_proportion(void **state)
{
    (void)state;
    for (uint64_t size = 8 * MIB; size <= 512 * MIB; size *= 4) {
        struct wires wires = {2, .megabits = {250, 1000}};
        assert_reaches(move(&wires, size), 90);
        assert_reaches(mean_of_moves(&wires, size, 4), 96);
        assert_in_range(100 * wires.carried[1] / wires.carried[0], 360, 440);
    }
}

static void a_very_slow_wire_costs_a_fast_one_little(void **state)
{
    (void)state;
    struct wires wires = {2, .megabits = {1000, 100000}};
    assert_reaches(mean_of_moves(&wires, 4 * MIB, 2000), 90);
}

static void fast_wires_get_few_and_large_stripes_once_they_are_measured(void **state)
{
    (void)state;
    struct wires wires = {8, .megabits = {0}};
    for (int i = 0; i < wires.count; i++)
        wires.megabits[i] = 200000;
    move(&wires, 64 * MIB);
    wires.stripes = 0;
    assert_reaches(move(&wires, 64 * MIB), 99);
    assert_int_equal(wires.stripes, 8);
}

static void a_wire_that_seemed_slow_is_used_again_and_one_that_slows_down_less(void **state)
{
    (void)state;
    struct wires wires = {2, .megabits = {1000, 1}};
    move(&wires, 8 * MIB);
    wires.megabits[1] = 1000;
    mean_of_moves(&wires, 8 * MIB, 12);
    assert_reaches(move(&wires, 8 * MIB), 95);
    wires.megabits[0] = 250;
    mean_of_moves(&wires, 8 * MIB, 10);
    assert_reaches(move(&wires, 8 * MIB), 90);
}

/* Begins stripes until the plan refuses one, and returns how many bytes that was. */
static uint64_t fill(struct wires *wires, uint64_t size)
{
    const struct ppi_stripe_bounds cut = usual_cut(size, 2, 1);
    struct ppi_throughput *gauges[] = {&wires->gauges[0], &wires->gauges[1]};
    uint64_t total = 0, stripe;
    for (int wire; (wire = ppi_plan_next(&cut, size, gauges, 2, wires->now, &stripe)) >= 0;
         total += stripe)
        ppi_plan_note_begun(gauges, 2, wire, stripe, wires->now);
    return total;
}

static void short_transfers_have_bounded_room_beside_a_long_one(void **state)
{
    (void)state;
    struct wires wires = {2, .megabits = {1000, 1000}};
    move(&wires, 64 * MIB);
    const uint64_t long_bytes = fill(&wires, 1024 * MIB);
    assert_int_equal(fill(&wires, 512 * MIB), 0);
    assert_in_range(fill(&wires, 300 * KIB), 300 * KIB, long_bytes + MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(there_are_as_many_stripes_as_links_rounded_up_to_a_multiple_of_the_pairs),
        cmocka_unit_test(size_permitting),
        cmocka_unit_test(no_stripe_passes_the_largest_size_which_beats_the_smallest),
        cmocka_unit_test(any_size_is_cut_within_the_bounds),
        cmocka_unit_test(equal_wires_are_filled_from_the_first_transfer_on),
        cmocka_unit_test(a_faster_wire_takes_more_in_proportion),
        cmocka_unit_test(a_very_slow_wire_costs_a_fast_one_little),
        cmocka_unit_test(fast_wires_get_few_and_large_stripes_once_they_are_measured),
        cmocka_unit_test(a_wire_that_seemed_slow_is_used_again_and_one_that_slows_down_less),
        cmocka_unit_test(short_transfers_have_bounded_room_beside_a_long_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
