/* A tuner finds out which of two copy methods is faster at present: the usual one, or an
 * alternative. The answer depends on which processors the two ranks run on. That changes, and a
 * virtual machine hides it, so the tuner times both methods now and then. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A round begins with two trials of this many copies each: first of the preferred method, then of
 * the other. The rest of the round uses the winner. */
enum { PPI_TRIAL_COPIES = 8 };

/* A zeroed tuner is ready, and prefers the usual method. */
struct ppi_tuner {
    uint32_t copies; /* Copies since the round began. */
    unsigned wins;   /* How many rounds in a row the preferred method has won. */
    bool prefers_alternative;
    uint64_t time[2], bytes[2]; /* Index 0 is the usual method, and 1 the alternative. */
    double best_cost;           /* The winner's time per byte in the last trials. */
};

/* Whether the next copy should use the alternative method. */
static inline bool ppi_tuner_uses_alternative(const struct ppi_tuner *tuner)
{
    return tuner->prefers_alternative != (tuner->copies / PPI_TRIAL_COPIES == 1);
}

/* Whether the next copy should be timed. The first half of a trial is not, because it finds the
 * caches as the other method left them. */
static inline bool ppi_tuner_is_timing(const struct ppi_tuner *tuner)
{
    return tuner->copies < 2 * PPI_TRIAL_COPIES &&
           tuner->copies % PPI_TRIAL_COPIES >= PPI_TRIAL_COPIES / 2;
}

/* Records a copy. `time` is ignored unless ppi_tuner_is_timing was true. To win, the alternative
 * must be `margin` times as fast, which accounts for work that it leaves to the other processor. */
void ppi_tuner_record(struct ppi_tuner *tuner, uint64_t bytes, uint64_t time, double margin);

/* Records a copy for a caller that times every copy anyway, with no margin. If the preferred
 * method's speed changes, the next round begins early. */
void ppi_tuner_record_every(struct ppi_tuner *tuner, uint64_t bytes, uint64_t time);
