/* The agreement of a shrink alone, with no ranks or links. Any member's state reaches any other
 * member at any time, or never, so this finds orders of events that test_groups.c hardly ever
 * meets. No member dies, so all that decide must agree. */
#include <stdlib.h>

#include "base/units.h"
#include "core/collectives/consensus.h"
#include "tests/sim/seeds.h"
#include "tests/sim/world.h"

enum { MOST_MEMBERS = 7, EVENTS = 600 };

struct decision {
    uint64_t step;
    unsigned members; /* A mask, which is 0 until a member has decided. */
};

static struct {
    int size;
    struct ppi_consensus *members[MOST_MEMBERS];
    unsigned delivery_chances[MOST_MEMBERS][MOST_MEMBERS];
    struct decision decision;
} run;

static struct {
    unsigned first_ballots, later_ballots, quitters;
} seen;

static void check_decision(int index)
{
    const struct ppi_shrink_state *state = ppi_consensus_state(run.members[index]);
    struct decision own = {state->step, 0};
    for (int i = 0; i < run.size; i++)
        own.members |= (unsigned)ppi_consensus_includes(run.members[index], i) << i;
    if (run.decision.members == 0)
        run.decision = own;
    if (own.members != run.decision.members || own.step != run.decision.step)
        world_fail("member %d decides on the members %x, after %x", index, own.members,
                   run.decision.members);
    seen.first_ballots += state->promised == 1;
    seen.later_ballots += state->promised > 1;
}

static void play_event(unsigned loss_chance)
{
    const int from = (int)world_random((uint64_t)run.size);
    const int to = (from + 1 + (int)world_random((uint64_t)run.size - 1)) % run.size;
    struct ppi_consensus *receiver = run.members[to];
    const struct ppi_shrink_state *state = ppi_consensus_state(receiver);
    if (state->has_decided || state->has_quit)
        return;
    const pp_chunk sent = {ppi_consensus_state(run.members[from]),
                           ppi_consensus_state_size(receiver)};
    if (world_chance(loss_chance))
        ppi_consensus_note_departure(receiver, from, PPI_OUT_OF_REACH);
    else if (world_chance(run.delivery_chances[from][to]))
        world_check(ppi_consensus_take(receiver, from, sent));
    ppi_consensus_advance(receiver, world_now());
    seen.quitters += state->has_quit;
    if (state->has_decided)
        check_decision(to);
}

static void play(void *unused)
{
    (void)unused;
    run.size = 2 + (int)world_random(MOST_MEMBERS - 1);
    const uint64_t patience = PPI_MILLISECOND << (3 + world_random(6));
    for (int i = 0; i < run.size; i++) {
        run.members[i] =
            ppi_consensus_create(run.size, i, world_random(100), world_now() + patience, patience);
        for (int k = 0; k < run.size; k++)
            run.delivery_chances[i][k] = world_chance(300) ? 50 : 1000;
    }
    const unsigned loss_chance = (unsigned)world_random(30);
    for (int i = 0; i < EVENTS; i++) {
        world_spend(world_random(PPI_MILLISECOND));
        play_event(loss_chance);
    }
    for (int i = 0; i < run.size; i++)
        free(run.members[i]);
}

static const char *run_seed(void)
{
    memset(&run, 0, sizeof run);
    world_spawn(play, NULL);
    return world_run();
}

static void check_coverage(void)
{
    assert_true(seen.first_ballots && seen.later_ballots && seen.quitters);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
