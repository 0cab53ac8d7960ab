/* Reads the system's clocks, in nanoseconds. */
#pragma once

#include <time.h>

#include "base/units.h"

static inline uint64_t ppi_clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * PPI_SECOND + (uint64_t)time.tv_nsec;
}

/* Every deadline is on this clock. */
static inline uint64_t ppi_clock_now(void)
{
    return ppi_clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec ppi_timespec(uint64_t time)
{
    return (struct timespec){(time_t)(time / PPI_SECOND), (long)(time % PPI_SECOND)};
}
