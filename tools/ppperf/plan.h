/* The tests that a command asks for: the product of its batch files, and of the sizes of a sweep.
 */
#pragma once

#include "batch.h"
#include "command.h"

struct plan {
    const struct command *command;
    struct batch batches[MOST_BATCHES];
    size_t batch_count;
    bool sweeps; /* In at least one test. */
};

/* One test, or one error. */
struct step {
    const char *place;               /* "sizes:3, tests:1", or "" with no batch files. */
    const char *names[MOST_BATCHES]; /* One from each file. NULL where a bad line is in another. */
    const char *problem;             /* If this is not NULL, the later members are not valid. */
    const char *text;
    struct options options; /* The options of `text`, validated and with their defaults. */
    uint64_t position;      /* Equal on ranks that are at the same step of the same plan. */
};

/* Returns whether to go on. */
typedef bool step_taker(const struct step *step, void *user);

/* The caller frees the plan, even after a refusal. */
bool plan_read(const struct command *command, struct plan *plan);
void plan_free(struct plan *plan);

/* Gives `take` each bad line, once, and then the tests that the other lines make. A plan can be
 * followed once. */
void plan_follow(struct plan *plan, step_taker *take, void *user);
