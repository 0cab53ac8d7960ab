/* The tests, and the names that they go by. */
#ifndef PPPERF_TEST_H
#define PPPERF_TEST_H

#include <stdbool.h>
#include <stdint.h>

struct run;

enum pace {
    PING_PONG,     /* An iteration is a round trip, and half of it is reported. */
    ONE_AT_A_TIME, /* An iteration is an operation, from its start to its end. */
    STREAM,
};

/* The options that only some tests have a use for. */
enum {
    HEEDS_LAYOUT = 1 << 0, /* -H, -i, -D, -r, -U, and the pieces of -s. */
    HEEDS_OUTSTANDING = 1 << 1,
    HEEDS_POLL = 1 << 2,
    HEEDS_SLEEP = 1 << 3,
    HEEDS_READ = 1 << 4,
    HEEDS_VERIFY = 1 << 5,
    HEEDS_WAITING = HEEDS_POLL | HEEDS_SLEEP,
    HEEDS_PAYLOAD = HEEDS_READ | HEEDS_VERIFY,
};

struct test {
    const char *name, *summary;
    enum pace pace;
    unsigned heeds;
    bool takes_any_ranks; /* The other tests take two, or one in loopback. */
    bool gathers;         /* Each rank receives a message from every rank. */
    /* NULL, or what -s must be if this size will not do. */
    const char *(*objects_to)(uint64_t size);

    /* Either may be NULL. The first runs before pp_start, the second once there are buffers. */
    void (*prepare)(struct run *run);
    void (*set_up)(struct run *run);
    /* Rank 0 leads and the others follow, first for the warm-up and then for the measurement. */
    void (*lead)(struct run *run, uint64_t iterations);
    void (*follow)(struct run *run, uint64_t iterations);
};

extern const struct test am_lat, am_bw, alltoall, call_lat;
extern const struct test put_lat, signal_lat, add_lat;
extern const struct test put_bw, get, get_bw, add_mr, fadd, swap, cswap;
extern const struct test barrier, broadcast, allgather, allreduce;

/* One of ucx_perftest's other names. */
struct alias {
    const char *name;
    const struct test *test;
    const char *lacking; /* What parcelport has nothing like, if the test only stands in. */
};

/* Both end with NULL. */
extern const struct test *const all_tests[];
extern const struct alias all_aliases[];

/* `*alias` is NULL if that is the test's own name. Returns NULL if there is no such test. */
const struct test *find_test(const char *name, const struct alias **alias);

/* For `objects_to`. */
const char *other_than_a_word(uint64_t size);

#endif
