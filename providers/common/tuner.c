/* Compares the two trials of a round, and decides when the next round begins. */
#include "providers/common/tuner.h"

/* A trial of the slower method costs time, so each repeated win doubles the length of a round. */
enum { LEAST_PERIOD = 64, MOST_DOUBLINGS = 5 };

/* Between trials, the preferred method's cost is averaged over this many copies. A change by more
 * than the factor DRIFT begins a new round. */
enum { MONITOR_COPIES = 32 };
#define DRIFT 1.2

static double cost_of(const struct ppi_tuner *tuner, bool is_alternative)
{
    return (double)tuner->time[is_alternative] / (double)tuner->bytes[is_alternative];
}

static void end_round(struct ppi_tuner *tuner, double margin)
{
    const bool alternative_wins = margin * cost_of(tuner, true) < cost_of(tuner, false);
    const unsigned wins = tuner->wins + (tuner->wins < MOST_DOUBLINGS);
    *tuner = (struct ppi_tuner){
        .copies = tuner->copies,
        .wins = alternative_wins == tuner->prefers_alternative ? wins : 0,
        .prefers_alternative = alternative_wins,
        .best_cost = cost_of(tuner, alternative_wins),
    };
}

void ppi_tuner_record(struct ppi_tuner *tuner, uint64_t bytes, uint64_t time, double margin)
{
    if (ppi_tuner_is_timing(tuner)) {
        const bool is_alternative = ppi_tuner_uses_alternative(tuner);
        tuner->time[is_alternative] += time;
        tuner->bytes[is_alternative] += bytes;
    }
    if (++tuner->copies == 2 * PPI_TRIAL_COPIES)
        end_round(tuner, margin);
    else if (tuner->copies == (uint32_t)LEAST_PERIOD << tuner->wins)
        tuner->copies = 0;
}

void ppi_tuner_record_every(struct ppi_tuner *tuner, uint64_t bytes, uint64_t time)
{
    const bool preferred = tuner->prefers_alternative,
               trials_are_over = tuner->copies >= 2 * PPI_TRIAL_COPIES;
    ppi_tuner_record(tuner, bytes, time, 1);
    if (!trials_are_over)
        return;
    tuner->time[preferred] += time;
    tuner->bytes[preferred] += bytes;
    if (tuner->copies % MONITOR_COPIES != 0)
        return;
    const double drift = cost_of(tuner, preferred) / tuner->best_cost;
    tuner->time[preferred] = tuner->bytes[preferred] = 0;
    if (tuner->copies >= LEAST_PERIOD && (drift > DRIFT || drift < 1 / DRIFT))
        tuner->copies = 0;
}
