/* What every benchmark program needs: a way to give up, and a clock. */
#pragma once

#include <stddef.h>

_Noreturn void die(const char *what, const char *why);
/* Returns `result`, unless it is negative: then it dies with errno. */
long must(long result, const char *what);

double seconds_now(void);
void sort_times(double *times, size_t count);
