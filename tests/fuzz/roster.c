/* The names of another rank's actions, as pp_start gets them. Counts the actions that the last rank
 * turns out to handle. */
#include <stdlib.h>

#include "core/engine/life_cycle.h"
#include "core/engine/roster.h"
#include "core/state/job.h"
#include "tests/fuzz/fuzz.h"

/* A real job's size bounds the work. Here the input would. */
enum { MOST_RANKS = 1024 };

static void ignore(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)parcel, (void)user;
}

/* Each letter of `names` is an action. */
static struct ppi_job *open_with(const char *names, struct ppi_roster *roster)
{
    struct ppi_job *job;
    require(ppi_job_create(NULL, &job) == PP_OK);
    for (pp_action action; *names; names++)
        require(pp_register(job->lanes[0], (char[]){*names, 0}, ignore, NULL, &action) == PP_OK);
    require(ppi_roster_of(&job->actions, roster) == PP_OK);
    return job;
}

static int count_handled(const struct ppi_actions *actions, int ranks)
{
    int handled = 0;
    for (int rank = 0; rank < ranks; rank++) {
        const uint32_t *numbers = ppi_actions_numbers(actions, rank);
        handled = 0;
        for (pp_action id = PPI_OWN_ACTIONS; id < actions->count; id++)
            handled += numbers[id] != PPI_NO_HANDLER;
    }
    return handled;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    uint32_t sets_and_ranks[2];
    take(&(struct input){data, size}, sets_and_ranks, sizeof sets_and_ranks);
    if (sets_and_ranks[1] > MOST_RANKS)
        return REFUSED;
    const int ranks = 1 + (int)sets_and_ranks[1];

    struct ppi_roster roster;
    struct ppi_job *job = open_with("abc", &roster);
    int outcome;
    if (ppi_roster_extend(&roster, data, size) == PP_OK) {
        require(ppi_roster_apply(roster.bytes, roster.size, ranks, &job->actions) == PP_OK);
        outcome = count_handled(&job->actions, ranks);
    } else {
        outcome = refused();
    }
    free(roster.bytes);
    ppi_job_free(job);
    return outcome;
}

static void seed_ranks(const char *name, const char *const *ranks, int expected)
{
    struct ppi_roster all, next;
    ppi_job_free(open_with(*ranks, &all));
    while (*++ranks) {
        ppi_job_free(open_with(*ranks, &next));
        require(ppi_roster_extend(&all, next.bytes, next.size) == PP_OK);
        free(next.bytes);
    }
    put(all.bytes, all.size);
    free(all.bytes);
    seed(name, expected);
}

void fuzz_seeds(void)
{
    seed_ranks("alike", (const char *[]){"abc", "abc", NULL}, 3);
    seed_ranks("different", (const char *[]){"", "abc", "xyz", "bcd", NULL}, 2);
}
