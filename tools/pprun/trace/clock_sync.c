/* Lamport's rule: where a parcel would arrive before it left, the receiver's clock jumps ahead, and
 * stays so. Clocks drift, so no one shift for each could do. The letters of pp_start take up most
 * of the error, and what is left is no more than the fastest parcel's time on the way. */
#include "tools/pprun/trace/clock_sync.h"

#include <stdlib.h>

/* A viewer may round a time by a nanosecond. */
enum { SHORTEST_FLIGHT = 10 };
/* Jumps add up, and those of a damaged file would overflow. */
#define LAST_TIME (ALIGNMENT_MOST_SHIFT + 2 * ALIGNMENT_MOST_TIME)

/* Between two clocks. */
struct arrow {
    uint32_t from, to;
    int64_t sent, received;
    int64_t shift; /* Of `to`, from here on. */
};

struct clock {
    int64_t first_shift;
    /* The arrows to it, in order. Those before `next` have their shifts. */
    struct arrow *first, *next, *end;
};

#define ITEMS(type, buffer) ((type *)(void *)(buffer).data)
#define COUNT(type, buffer) ((buffer).size / sizeof(type))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

uint32_t alignment_add_clock(struct alignment *alignment, int64_t shift)
{
    buffer_append(&alignment->clocks, &(struct clock){.first_shift = shift}, sizeof(struct clock));
    return (uint32_t)COUNT(struct clock, alignment->clocks) - 1;
}

void alignment_add_end(struct alignment *alignment, struct arrow_end end)
{
    if (COUNT(struct clock, alignment->clocks) > 1)
        buffer_append(&alignment->ends, &end, sizeof end);
}

static int by_id(const void *a, const void *b)
{
    const struct arrow_end *left = a, *right = b;
    return left->id != right->id ? COMPARE(left->id, right->id) : right->is_start - left->is_start;
}

static int by_arrival(const void *a, const void *b)
{
    const struct arrow *left = a, *right = b;
    return left->to != right->to ? COMPARE(left->to, right->to)
                                 : COMPARE(left->received, right->received);
}

static void join_ends(struct alignment *alignment)
{
    struct arrow_end *ends = ITEMS(struct arrow_end, alignment->ends);
    const size_t count = COUNT(struct arrow_end, alignment->ends);
    if (count > 0)
        qsort(ends, count, sizeof *ends, by_id);
    for (size_t i = 1; i < count; i++) {
        const struct arrow_end start = ends[i - 1], end = ends[i];
        if (start.id == end.id && start.is_start && !end.is_start && start.clock != end.clock)
            buffer_append(&alignment->arrows,
                          &(struct arrow){start.clock, end.clock, start.time, end.time, 0},
                          sizeof(struct arrow));
    }
    buffer_free(&alignment->ends);
}

int64_t alignment_map(const struct alignment *alignment, uint32_t number, int64_t time)
{
    const struct clock *clock = &ITEMS(struct clock, alignment->clocks)[number];
    const struct arrow *low = clock->first, *high = clock->next;
    while (low != high) {
        const struct arrow *middle = low + (high - low) / 2;
        if (middle->received <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return time + (low == clock->first ? clock->first_shift : low[-1].shift);
}

/* Whether the sender's clock has made all its jumps up to then. */
static bool is_ready(const struct alignment *alignment, const struct arrow *arrow)
{
    const struct clock *from = &ITEMS(struct clock, alignment->clocks)[arrow->from];
    return from->next == from->end || from->next->received > arrow->sent;
}

static void take_next(const struct alignment *alignment, struct clock *clock)
{
    struct arrow *arrow = clock->next;
    const int64_t planned = alignment_map(alignment, arrow->to, arrow->received);
    const int64_t earliest = alignment_map(alignment, arrow->from, arrow->sent) + SHORTEST_FLIGHT;
    const int64_t time = planned > earliest ? planned : earliest;
    arrow->shift = (time < LAST_TIME ? time : LAST_TIME) - arrow->received;
    clock->next++;
}

void alignment_solve(struct alignment *alignment)
{
    join_ends(alignment);
    struct arrow *arrows = ITEMS(struct arrow, alignment->arrows);
    const size_t count = COUNT(struct arrow, alignment->arrows);
    if (count == 0)
        return;
    qsort(arrows, count, sizeof *arrows, by_arrival);
    struct clock *clocks = ITEMS(struct clock, alignment->clocks);
    for (struct arrow *arrow = arrows; arrow < arrows + count; arrow++) {
        struct clock *clock = &clocks[arrow->to];
        if (!clock->first)
            clock->first = clock->next = arrow;
        clock->end = arrow + 1;
    }
    for (size_t left = count; left > 0;) {
        const size_t before = left;
        struct clock *blocked = NULL;
        for (struct clock *clock = clocks; clock < clocks + COUNT(struct clock, alignment->clocks);
             clock++) {
            for (; clock->next != clock->end && is_ready(alignment, clock->next); left--)
                take_next(alignment, clock);
            blocked = clock->next != clock->end ? clock : blocked;
        }
        /* Arrows go round in a circle only among the files of different runs. */
        if (left == before && blocked) {
            take_next(alignment, blocked);
            left--;
        }
    }
}

void alignment_free(struct alignment *alignment)
{
    buffer_free(&alignment->clocks);
    buffer_free(&alignment->ends);
    buffer_free(&alignment->arrows);
}
