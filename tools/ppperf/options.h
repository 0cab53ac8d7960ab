/* ppperf's command line, whose letters mean what they do to ucx_perftest. */
#ifndef PPPERF_OPTIONS_H
#define PPPERF_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

enum { PAGE = 4096 };

enum memory { MEMORY_HOST, MEMORY_ALLOC };

struct options {
    const struct test *test;
    uint64_t size;
    uint64_t iterations, warm_up;
    uint64_t outstanding; /* Operations whose `done` has not run. */
    uint64_t window;      /* Iterations between acknowledgements, or 0 for one stream. */
    enum memory memory;
    const char *settings;                 /* For pp_open. */
    uint64_t send_offset, receive_offset; /* Of the buffers, from a page boundary. */
    bool reads;                           /* The receiver reads every cache line. */
    bool final_only, csv;
};

enum verdict { OPTIONS_RUN, OPTIONS_HELPED, OPTIONS_BAD };

/* Prints the help, or what is wrong. */
enum verdict parse_options(int argc, char **argv, struct options *options);

#endif
