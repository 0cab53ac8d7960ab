/* What the files of the example share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <parcelport.h>

/* ---- model.c: a network with one hidden layer, which learns a made-up function ---- */

enum { INPUTS = 64, HIDDEN = 128, BATCH = 96 };

/* The weights, or their gradients. */
struct model {
    float hidden[HIDDEN][INPUTS];
    float output[HIDDEN];
};

/* One worker's part of a batch, and what the forward pass leaves for the backward pass. */
struct samples {
    int count;
    float inputs[BATCH][INPUTS], activations[BATCH][HIDDEN], errors[BATCH];
};

void model_init(struct model *model);
/* Runs the samples from `first` up to `end` of the step's batch. Returns their part of the loss. */
float model_forward(const struct model *model, uint64_t step, int first, int end,
                    struct samples *samples);
void model_output_gradients(const struct samples *samples, struct model *gradients);
/* For one unit of the hidden layer. */
void model_hidden_gradients(const struct model *model, const struct samples *samples, int unit,
                            struct model *gradients);
void model_update(struct model *model, const struct model *gradients);

/* ---- The worker ---- */

enum { ADDRESS_SIZE = 1024 };

struct worker {
    pp_port *port;
    pp_group *group;
    /* What a new worker is sent. */
    struct state {
        uint64_t step;
        struct model model;
    } state;
    /* A worker may finish a step that fails on another, and must then take that step back. */
    struct state previous;

    int under_way;                /* Operations whose `done` has yet to run. */
    bool has_failed;              /* One of those has failed. */
    char applicant[ADDRESS_SIZE]; /* The address of a process that wants to join, or "". */
};

extern struct worker worker;

/* ---- main.c ---- */

_Noreturn void die(const char *what, const char *why);
void check(pp_status status);

/* ---- step.c ---- */

/* The `done` for any operation. Give the status of the call that takes it to note_posted. */
extern const pp_done counted;
void note_posted(pp_status status);
/* Waits for all those operations, and returns whether all have succeeded. */
bool finish_posted(void);

/* Takes one step, unless the group fails. `*sponsor` gets the index of a member that has an
 * applicant, or -1. */
bool take_step(float *loss, int *sponsor);

/* ---- membership.c ---- */

/* Call this before pp_start. */
void register_actions(void);
/* Replaces the group with one of the surviving workers, which all go back to the same step. Unless
 * `sponsor` is -1, it also tries to admit that member's applicant. */
void regroup(int sponsor);
/* Becomes a worker of a running job, through the worker at that address. */
void join(const char *address);
