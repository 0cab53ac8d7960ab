/* A library for LD_PRELOAD. Each reading of the wall clock is a day away from the reading before
 * it, in the direction that the variable CLOCK_JUMP gives as 1 or -1. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */

EXPORTED int clock_gettime(clockid_t clock, struct timespec *now)
{
    static atomic_long readings;
    const int result = (int)syscall(SYS_clock_gettime, clock, now);
    const char *direction = getenv("CLOCK_JUMP");
    if (direction && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += ++readings * strtol(direction, NULL, 10) * 24 * 3600;
    return result;
}

EXPORTED int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    (void)zone;
    struct timespec precise;
    clock_gettime(CLOCK_REALTIME, &precise);
    *now = (struct timeval){precise.tv_sec, precise.tv_nsec / 1000};
    return 0;
}

EXPORTED time_t time(time_t *now)
{
    struct timespec precise;
    clock_gettime(CLOCK_REALTIME, &precise);
    if (now)
        *now = precise.tv_sec;
    return precise.tv_sec;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
