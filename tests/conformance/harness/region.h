/* Regions that every rank exposes, and patterns of bytes to move through them. */
#pragma once

#include "harness.h"

#define NO_DONE ((pp_done){0})
#define SIGNAL(name)                                                                 \
    static void name(UNUSED pp_port *lane, UNUSED int source, UNUSED uint64_t value, \
                     UNUSED void *user)
/* Makes progress on `lane` and tries again for as long as the call returns PP_AGAIN. */
#define insist(lane, call)                                           \
    for (pp_status answer; HERE(#call), (answer = (call)) != PP_OK;) \
    check_ok(answer == PP_AGAIN ? pp_wait(lane, -1) : answer)

/* The most that a put or get carries in one frame. */
enum { FRAME_ACCESS = 4048 };

enum memory { FROM_MALLOC, FROM_PP_ALLOC };

struct region {
    enum memory memory;
    uint8_t *data;
    size_t size;
    pp_remote of[MAX_RANKS]; /* Each rank's. */
};

/* Every rank calls these. The memory starts as zeros. */
void open_region(struct region *region, enum memory memory, size_t size, unsigned rights,
                 pp_signal_handler on_signal, void *user);
/* Quiesces, withdraws and frees. */
void close_region(struct region *region);
/* For one that was revoked. */
void free_region(struct region *region);

/* No byte of a pattern is 0. */
void fill_pattern(void *data, size_t size, uint64_t seed);
void check_pattern(const void *data, size_t size, uint64_t seed);
void check_zeros(const void *data, size_t size);

/* A `done` that keeps its status and its message. */
struct outcome {
    bool is_known;
    pp_status status;
    char message[256];
};
pp_done noting(struct outcome *outcome);
/* `returned` is what the call with that `done` returned. Waits, and gives the access's status. */
pp_status outcome_of(pp_port *lane, pp_status returned, struct outcome *outcome);

/* These wait for `done`, on `port`. */
pp_status put_now(const pp_remote *to, uint64_t offset, const void *data, size_t size);
pp_status get_now(const pp_remote *from, uint64_t offset, void *data, size_t size);
pp_status signal_now(const pp_remote *to, uint64_t offset, const void *data, size_t size,
                     uint64_t value);
pp_status atomic_now(const pp_remote *at, uint64_t offset, pp_atomic_op op, uint64_t operand,
                     uint64_t expected, uint64_t *previous);
