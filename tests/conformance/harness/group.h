/* For tests of groups. */
#pragma once

#include "harness.h"

/* Enough values for a collective to move in flows. */
#define LARGE_COUNT (is_small ? 100 * KIB : MIB)

/* How a posted collective has ended. It starts as zeros. */
struct ending {
    atomic_bool has_come;
    pp_status status;
    char error[400];
};

pp_done ending_in(struct ending *ending);
/* Waits for the `done`, unless the posting has failed. Returns either's status. */
pp_status finish_posted(pp_status posted, struct ending *ending);

/* Calls a function that posts a collective, with a `done` as its last argument, and waits. */
#define collect(function, ...) \
    (latest = (struct ending){0}, finish_posted(function(__VA_ARGS__, ending_in(&latest)), &latest))
extern struct ending latest;
/* That must fail with this status, and with an error that contains these words. */
#define collect_fails(status, words, ...) \
    (HERE(#__VA_ARGS__), check_ending(collect(__VA_ARGS__), status, words))
void check_ending(pp_status status, pp_status expected, const char *words);

/* Opens a group of the job's first `count` ranks. */
pp_group *group_of_first(int count, uint64_t tag);
/* Checks that an allreduce of this many values works. */
void check_group_works(pp_group *group, size_t count);
