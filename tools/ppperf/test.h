/* The tests, and their names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <parcelport.h>

struct run;

enum pace {
    PING_PONG,     /* An iteration is a round trip, and half of it is reported. */
    ONE_AT_A_TIME, /* An iteration is an operation, from its start to its end. */
    STREAM,
};

/* The options that only some tests have a use for. */
enum {
    USES_LAYOUT = 1 << 0, /* -H, -i, -D, -r, -U, and the pieces of -s. */
    USES_OUTSTANDING = 1 << 1,
    USES_POLL = 1 << 2,
    USES_SLEEP = 1 << 3,
    USES_READ = 1 << 4,
    USES_VERIFY = 1 << 5,
    USES_WAITING = USES_POLL | USES_SLEEP,
    USES_PAYLOAD = USES_READ | USES_VERIFY,
};

struct test {
    const char *name, *summary;
    enum pace pace;
    unsigned uses;
    bool takes_any_ranks; /* The other tests take two ranks, or one in loopback. */
    bool gathers;         /* Each rank receives a message from every rank. */
    bool scatters;        /* Each rank's buffer has a message for every rank. */
    /* Returns NULL if the test takes this size, or else what -s must be. */
    const char *(*check_size)(uint64_t size);

    /* `prepare` runs before pp_start, and `set_up` once there are buffers. Either may be NULL. */
    void (*prepare)(struct run *run);
    void (*set_up)(struct run *run);
    /* Rank 0 leads and the others follow, first for the warm-up and then for the measurement. */
    void (*lead)(struct run *run, uint64_t iterations);
    void (*follow)(struct run *run, uint64_t iterations);
    /* One iteration of a collective's test. With --verify, it makes the input and checks the
     * output. */
    pp_status (*call)(struct run *run);
};

extern const struct test am_lat, am_bw, alltoall, call_lat;
extern const struct test put_lat, signal_lat, add_lat;
extern const struct test put_bw, get, get_bw, add_mr, fadd, swap, cswap;
extern const struct test barrier, broadcast, allgather, allreduce;
extern const struct test group_barrier, group_broadcast, group_reduce, group_allreduce;
extern const struct test group_reduce_scatter, group_allgather, group_alltoall;

/* The `lead` and the `follow` of a collective's test. */
void repeat_collective(struct run *run, uint64_t iterations);
#define COLLECTIVE(function, also_uses)                                               \
    .pace = ONE_AT_A_TIME, .uses = USES_SLEEP | (also_uses), .takes_any_ranks = true, \
    .lead = repeat_collective, .follow = repeat_collective, .call = (function)

/* One of ucx_perftest's other names. */
struct alias {
    const char *name;
    const struct test *test;
    const char *lacking; /* The feature that parcelport lacks, if the test is only a substitute. */
};

/* Both lists end with NULL. */
extern const struct test *const all_tests[];
extern const struct alias all_aliases[];

/* `*alias` is NULL if that is the test's own name. Returns NULL if there is no such test. */
const struct test *find_test(const char *name, const struct alias **alias);

/* Functions for `check_size`. */
const char *any_data(uint64_t size);
const char *other_than_a_word(uint64_t size);
