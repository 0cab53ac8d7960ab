/* Scores the heats, and spaces the contests. */
#include "providers/common/tuner.h"

/* The slower way's heat costs time, so each win doubles the copies until the next contest. */
enum { LEAST_PERIOD = 64, MOST_DOUBLINGS = 5 };

/* A watched leader is judged over so many copies, and may be off by this factor. */
enum { STRETCH = 32 };
#define DRIFT 1.2

static double cost_of(const struct ppi_contest *contest, bool is_rival)
{
    return (double)contest->time[is_rival] / (double)contest->bytes[is_rival];
}

static void decide(struct ppi_contest *contest, double handicap)
{
    const bool rival_wins = handicap * cost_of(contest, true) < cost_of(contest, false);
    const unsigned wins = contest->wins + (contest->wins < MOST_DOUBLINGS);
    *contest = (struct ppi_contest){
        .copies = contest->copies,
        .wins = rival_wins == contest->rival_leads ? wins : 0,
        .rival_leads = rival_wins,
        .winning_cost = cost_of(contest, rival_wins),
    };
}

void ppi_contest_note(struct ppi_contest *contest, uint64_t bytes, uint64_t time, double handicap)
{
    if (ppi_contest_is_timed(contest)) {
        const bool is_rival = ppi_contest_picks_rival(contest);
        contest->time[is_rival] += time;
        contest->bytes[is_rival] += bytes;
    }
    if (++contest->copies == 2 * PPI_HEAT)
        decide(contest, handicap);
    else if (contest->copies == (uint32_t)LEAST_PERIOD << contest->wins)
        contest->copies = 0;
}

void ppi_contest_watch(struct ppi_contest *contest, uint64_t bytes, uint64_t time)
{
    const bool leader = contest->rival_leads, is_over = contest->copies >= 2 * PPI_HEAT;
    ppi_contest_note(contest, bytes, time, 1);
    if (!is_over)
        return;
    contest->time[leader] += time;
    contest->bytes[leader] += bytes;
    if (contest->copies % STRETCH != 0)
        return;
    const double drift = cost_of(contest, leader) / contest->winning_cost;
    contest->time[leader] = contest->bytes[leader] = 0;
    if (contest->copies >= LEAST_PERIOD && (drift > DRIFT || drift < 1 / DRIFT))
        contest->copies = 0;
}
