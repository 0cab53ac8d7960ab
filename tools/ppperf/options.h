/* The options of one test, whose letters mean what they do to ucx_perftest.
 *
 * Between the command line, batch files and the server they travel as text, in which a later
 * option overrides an earlier one. No value has a blank in it. */
#pragma once

#include <stddef.h>

#include "syntax.h"
#include "test.h"

enum { PAGE = 4096, MOST_PIECES = 1024, MOST_THREADS = 256, NAME_SIZE = 256 };

enum side { SEND, RECEIVE, SIDES };
enum memory { MEMORY_HOST, MEMORY_ALLOC };

enum sending {
    SEND_AS_LISTED, /* Whole, unless -s lists several pieces. */
    SEND_WHOLE,     /* As a body if it fits a frame, else as one chunk. */
    SEND_BODY,
    SEND_CHUNKS, /* One for each piece. */
};

enum receiving { RECEIVE_PLACED, RECEIVE_COPIED, RECEIVE_IN_PLACE };

struct options {
    const struct test *test;
    const struct alias *alias;
    uint64_t size; /* The sum of the pieces. */
    uint64_t iterations, warm_up;
    uint64_t outstanding; /* Operations whose `done` has not run. */
    uint64_t window;      /* Iterations between acknowledgements, or 0 for one stream. */
    uint64_t threads;
    uint64_t sweep_from, sweep_to;
    double percentile;
    bool sweeps, verifies, reads, sleeps, is_multi, is_quiet;

    uint64_t header, stride;
    enum sending sending;
    enum receiving receiving;
    bool is_packed[SIDES]; /* The pieces adjoin, whatever the stride. */
    enum memory memory[SIDES];
    uint64_t offset[SIDES];

    char provider[NAME_SIZE], devices[NAME_SIZE]; /* "" leaves the setting alone. */
    bool is_given[OPTION_CODES];
    size_t piece_count;
    uint64_t pieces[MOST_PIECES];
};

void options_init(struct options *options);

/* An option_taker for `struct options`. */
bool options_take(const struct syntax *option, const char *value, void *options);

/* Reads options with blanks between them. Each is checked alone: see validation.h. */
bool options_parse(const char *text, struct options *options);

static inline uint64_t least_of(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}
