/* Which of two ways to copy is the faster at present. That depends on where the two processors
 * are, which changes and which a virtual machine hides. So both ways are timed now and then. */
#ifndef PPI_TUNER_H
#define PPI_TUNER_H

#include <stdbool.h>
#include <stdint.h>

/* A contest is two heats of so many copies: the leader's, and then the other way's. */
enum { PPI_TRIAL_COPIES = 8 };

/* It starts out as zeros, with the usual way in the lead. */
struct ppi_tuner {
    uint32_t copies; /* Since the last contest began. */
    unsigned wins;   /* The leader's, in a row. */
    bool prefers_alternative;
    uint64_t time[2], bytes[2]; /* Of the usual way, and of its rival. */
    double best_cost;           /* The leader's time for a byte, in the last contest. */
};

/* These two are about the next copy. */
static inline bool ppi_tuner_uses_alternative(const struct ppi_tuner *tuner)
{
    return tuner->prefers_alternative != (tuner->copies / PPI_TRIAL_COPIES == 1);
}

/* The first half of a heat is not, because it finds the caches as the other way left them. */
static inline bool ppi_tuner_is_timing(const struct ppi_tuner *tuner)
{
    return tuner->copies < 2 * PPI_TRIAL_COPIES &&
           tuner->copies % PPI_TRIAL_COPIES >= PPI_TRIAL_COPIES / 2;
}

/* Follows each copy. `time` is ignored unless it was timed. The rival must be `handicap`
 * times as fast to win, since it makes work for the other processor. */
void ppi_tuner_record(struct ppi_tuner *tuner, uint64_t bytes, uint64_t time, double margin);

/* The same, with no handicap, where every copy is timed anyway. It also calls the next contest
 * early if the leader's speed has changed. */
void ppi_tuner_record_every(struct ppi_tuner *tuner, uint64_t bytes, uint64_t time);

#endif
