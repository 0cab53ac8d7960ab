/* Applies Lamport's clock condition. Where a message would arrive before it was sent, the offset of
 * the receiver's clock grows from that time on. One fixed offset for each clock would not do,
 * because clocks drift. The collective messages of pp_start correct most of the error, and the rest
 * is at most the latency of the fastest message. */
#include "tools/pprun/trace/clock_sync.h"

#include <stdlib.h>

/* A viewer may round a time by a nanosecond. */
enum { MIN_LATENCY = 10 };
/* Corrections add up, and those of a damaged file would overflow without this limit. */
#define MAX_SYNCED_TIME (CLOCK_SYNC_MAX_OFFSET + 2 * CLOCK_SYNC_MAX_TIME)

/* A message between two different clocks. */
struct flow {
    uint32_t from, to;
    int64_t sent, received;
    int64_t offset; /* The offset of the clock `to`, from `received` on. */
};

struct clock {
    int64_t initial_offset;
    /* The flows that arrive on this clock, in order. Those before `next` have their offsets. */
    struct flow *first, *next, *end;
};

#define ITEMS(type, buffer) ((type *)(void *)(buffer).data)
#define COUNT(type, buffer) ((buffer).size / sizeof(type))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

uint32_t clock_sync_add_clock(struct clock_sync *sync, int64_t offset)
{
    buffer_append(&sync->clocks, &(struct clock){.initial_offset = offset}, sizeof(struct clock));
    return (uint32_t)COUNT(struct clock, sync->clocks) - 1;
}

void clock_sync_add_flow_event(struct clock_sync *sync, struct flow_event end)
{
    if (COUNT(struct clock, sync->clocks) > 1)
        buffer_append(&sync->flow_events, &end, sizeof end);
}

static int by_id(const void *a, const void *b)
{
    const struct flow_event *left = a, *right = b;
    return left->id != right->id ? COMPARE(left->id, right->id) : right->is_start - left->is_start;
}

static int by_arrival(const void *a, const void *b)
{
    const struct flow *left = a, *right = b;
    return left->to != right->to ? COMPARE(left->to, right->to)
                                 : COMPARE(left->received, right->received);
}

static void pair_flow_events(struct clock_sync *sync)
{
    struct flow_event *flow_events = ITEMS(struct flow_event, sync->flow_events);
    const size_t count = COUNT(struct flow_event, sync->flow_events);
    if (count > 0)
        qsort(flow_events, count, sizeof *flow_events, by_id);
    for (size_t i = 1; i < count; i++) {
        const struct flow_event start = flow_events[i - 1], end = flow_events[i];
        if (start.id == end.id && start.is_start && !end.is_start && start.clock != end.clock)
            buffer_append(&sync->flows,
                          &(struct flow){start.clock, end.clock, start.time, end.time, 0},
                          sizeof(struct flow));
    }
    buffer_free(&sync->flow_events);
}

int64_t clock_sync_map(const struct clock_sync *sync, uint32_t number, int64_t time)
{
    const struct clock *clock = &ITEMS(struct clock, sync->clocks)[number];
    const struct flow *low = clock->first, *high = clock->next;
    while (low != high) {
        const struct flow *middle = low + (high - low) / 2;
        if (middle->received <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return time + (low == clock->first ? clock->initial_offset : low[-1].offset);
}

/* Whether the sender's clock has had all its corrections up to the time when the flow was sent. */
static bool is_ready(const struct clock_sync *sync, const struct flow *flow)
{
    const struct clock *from = &ITEMS(struct clock, sync->clocks)[flow->from];
    return from->next == from->end || from->next->received > flow->sent;
}

static void correct_next(const struct clock_sync *sync, struct clock *clock)
{
    struct flow *flow = clock->next;
    const int64_t planned = clock_sync_map(sync, flow->to, flow->received);
    const int64_t earliest = clock_sync_map(sync, flow->from, flow->sent) + MIN_LATENCY;
    const int64_t time = planned > earliest ? planned : earliest;
    flow->offset = (time < MAX_SYNCED_TIME ? time : MAX_SYNCED_TIME) - flow->received;
    clock->next++;
}

void clock_sync_solve(struct clock_sync *sync)
{
    pair_flow_events(sync);
    struct flow *flows = ITEMS(struct flow, sync->flows);
    const size_t count = COUNT(struct flow, sync->flows);
    if (count == 0)
        return;
    qsort(flows, count, sizeof *flows, by_arrival);
    struct clock *clocks = ITEMS(struct clock, sync->clocks);
    for (struct flow *flow = flows; flow < flows + count; flow++) {
        struct clock *clock = &clocks[flow->to];
        if (!clock->first)
            clock->first = clock->next = flow;
        clock->end = flow + 1;
    }
    for (size_t left = count; left > 0;) {
        const size_t before = left;
        struct clock *blocked = NULL;
        for (struct clock *clock = clocks; clock < clocks + COUNT(struct clock, sync->clocks);
             clock++) {
            for (; clock->next != clock->end && is_ready(sync, clock->next); left--)
                correct_next(sync, clock);
            blocked = clock->next != clock->end ? clock : blocked;
        }
        /* Flows wait for each other in a cycle only if the files come from different runs. */
        if (left == before && blocked) {
            correct_next(sync, blocked);
            left--;
        }
    }
}

void clock_sync_free(struct clock_sync *sync)
{
    buffer_free(&sync->clocks);
    buffer_free(&sync->flow_events);
    buffer_free(&sync->flows);
}
