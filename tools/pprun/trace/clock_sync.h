/* Puts the clocks of a trace's hosts on one line of time, on which every arrow points forward. */
#ifndef PPRUN_CLOCK_SYNC_H
#define PPRUN_CLOCK_SYNC_H

#include <stdbool.h>
#include <stdint.h>

#include "tools/pprun/util/buffer.h"

/* Beyond any real ones, and so small that no sum overflows. Neither is ever negative. */
#define ALIGNMENT_MOST_TIME (INT64_C(1) << 60)
#define ALIGNMENT_MOST_SHIFT (INT64_C(1) << 62)

/* Times are in nanoseconds, on the clock that goes with them. Clocks are numbered from 0. */
struct arrow_end {
    uint64_t id;
    int64_t time;
    uint32_t clock;
    bool is_start;
};

/* Starts as zeros. */
struct alignment {
    struct buffer clocks, ends, arrows;
};

/* Returns its number. `shift` is the first guess at what to add to its times. */
uint32_t alignment_add_clock(struct alignment *alignment, int64_t shift);
void alignment_add_end(struct alignment *alignment, struct arrow_end end);

/* Once all are added. It moves no time back, and keeps the order of those on one clock. */
void alignment_solve(struct alignment *alignment);
/* A time on the clock of that number. Until then, by the first guess. */
int64_t alignment_map(const struct alignment *alignment, uint32_t number, int64_t time);

void alignment_free(struct alignment *alignment);

#endif
