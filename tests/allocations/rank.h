/* One rank of a job that opens, starts, makes every kind of transfer, and closes. */
#pragma once

#include <stdbool.h>

struct part {
    const char *settings;
    int rank, size;
    int exchange; /* A socket to the other rank, for pp_start_with. -1 for pp_start. */
    long failing; /* The allocation that fails, or 0. */
};

/* In memory that the rank shares with the test. */
struct report {
    const char *position;
    bool has_started;
    bool was_injected, was_injected_early; /* The second: by the end of the start. */
    bool is_complete;                      /* Every transfer to this rank has arrived. */
    int errors;
    bool blames_memory;
    char first_error[512];
};

/* Ends the process if a result is wrong, or if anything is left over. */
void play(const struct part *given, struct report *shared);
