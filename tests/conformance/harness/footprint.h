/* What the process holds, for the tests of leaks and growth. */
#pragma once

#include <stddef.h>

struct footprint {
    size_t heap, descriptors, threads;
};

struct footprint footprint_now(void);
