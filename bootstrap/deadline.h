/* Deadlines, in nanoseconds on the monotonic clock, and waiting until one. */
#ifndef PPI_DEADLINE_H
#define PPI_DEADLINE_H

#include <poll.h>
#include <time.h>

#include "core/units.h"

static inline uint64_t ppi_deadline_in(uint64_t nanoseconds)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * PPI_SECOND + (uint64_t)now.tv_nsec + nanoseconds;
}

/* 0 once it has passed. */
static inline uint64_t ppi_time_until(uint64_t deadline)
{
    uint64_t now = ppi_deadline_in(0);
    return deadline > now ? deadline - now : 0;
}

static inline uint64_t ppi_earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline struct timespec ppi_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / PPI_SECOND), (long)(nanoseconds % PPI_SECOND)};
}

/* A signal ends it early with no event set, so callers loop on their own condition. */
static inline void ppi_poll_until(struct pollfd *fds, size_t count, uint64_t deadline)
{
    struct timespec left = ppi_timespec(ppi_time_until(deadline));
    for (size_t i = 0; i < count; i++)
        fds[i].revents = 0;
    ppoll(fds, count, deadline == PPI_NEVER ? NULL : &left, NULL);
}

#endif
