/* Maps the clocks of a trace's hosts onto one timeline, on which no message arrives before it was
 * sent. A message is a "flow" of the trace format: a start event and an end event with one id. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tools/pprun/util/buffer.h"

/* Times and offsets are never negative. These limits exceed any real value, and no sum of values
 * within them overflows. */
#define CLOCK_SYNC_MAX_TIME (INT64_C(1) << 60)
#define CLOCK_SYNC_MAX_OFFSET (INT64_C(1) << 62)

/* The start or the end of a flow. `time` is in nanoseconds on the clock with the index `clock`. */
struct flow_event {
    uint64_t id;
    int64_t time;
    uint32_t clock;
    bool is_start;
};

/* A zeroed struct is empty. */
struct clock_sync {
    struct buffer clocks, flow_events, flows;
};

/* Returns the clock's index. `offset` is the first estimate of what to add to the clock's times. */
uint32_t clock_sync_add_clock(struct clock_sync *sync, int64_t offset);
void clock_sync_add_flow_event(struct clock_sync *sync, struct flow_event end);

/* Call it after adding every event. It only moves times forward, and keeps each clock's order. */
void clock_sync_solve(struct clock_sync *sync);
/* Maps a time on the clock with that index. Before clock_sync_solve it uses the first estimate. */
int64_t clock_sync_map(const struct clock_sync *sync, uint32_t number, int64_t time);

void clock_sync_free(struct clock_sync *sync);
