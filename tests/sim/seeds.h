/* The main function of a test that runs many seeds. `PROGRAM FIRST COUNT` replays any of them. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "tests/test.h"

/* `run` plays one seed in a world that has begun, and returns NULL or what went wrong. After enough
 * seeds for every kind of fault to be certain, `check_coverage` asserts that each has occurred. */
int seeds_main(int argc, char **argv, const char *(*run)(void), void (*check_coverage)(void));
