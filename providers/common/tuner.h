/* Which of two ways to copy is the faster at present. That depends on where the two processors
 * are, which changes and which a virtual machine hides. So both ways are timed now and then. */
#ifndef PPI_TUNER_H
#define PPI_TUNER_H

#include <stdbool.h>
#include <stdint.h>

/* A contest is two heats of so many copies: the leader's, and then the other way's. */
enum { PPI_HEAT = 8 };

/* It starts out as zeros, with the usual way in the lead. */
struct ppi_contest {
    uint32_t copies; /* Since the last contest began. */
    unsigned wins;   /* The leader's, in a row. */
    bool rival_leads;
    uint64_t time[2], bytes[2]; /* Of the usual way, and of its rival. */
    double winning_cost;        /* The leader's time for a byte, in the last contest. */
};

/* These two are about the next copy. */
static inline bool ppi_contest_picks_rival(const struct ppi_contest *contest)
{
    return contest->rival_leads != (contest->copies / PPI_HEAT == 1);
}

/* The first half of a heat is not, because it finds the caches as the other way left them. */
static inline bool ppi_contest_is_timed(const struct ppi_contest *contest)
{
    return contest->copies < 2 * PPI_HEAT && contest->copies % PPI_HEAT >= PPI_HEAT / 2;
}

/* Follows each copy. `time` is ignored unless it was timed. The rival must be `handicap`
 * times as fast to win, since it makes work for the other processor. */
void ppi_contest_note(struct ppi_contest *contest, uint64_t bytes, uint64_t time, double handicap);

/* The same, with no handicap, where every copy is timed anyway. It also calls the next contest
 * early if the leader's speed has changed. */
void ppi_contest_watch(struct ppi_contest *contest, uint64_t bytes, uint64_t time);

#endif
