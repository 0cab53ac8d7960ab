/* For LD_PRELOAD. Shifts the wall clock that a process reads by WALL_CLOCK_STEP seconds. The
 * kernel's clock stays as it is, so to a timed wait it looks as if the clock had just been stepped
 * back by that much. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
    const int result = (int)syscall(SYS_clock_gettime, clock, now);
    const char *step = getenv("WALL_CLOCK_STEP");
    if (clock == CLOCK_REALTIME && step)
        now->tv_sec += strtol(step, NULL, 10);
    return result;
}
