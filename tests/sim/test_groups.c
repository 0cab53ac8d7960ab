/* A training loop from a seed: each step posts a few collectives, and a failure shrinks the group.
 * Members die at any moment, some in a shrink. Others stall, run out of memory, or are split by a
 * partition. Every shrink is checked against those of the other members. */
#include "base/units.h"
#include "core/state/job.h"
#include "tests/sim/faults.h"
#include "tests/sim/posted.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/world.h"

enum { MOST_RANKS = 7, STEPS = 4, MOST_SHRINKS = 5, MOST_AT_ONCE = 3 };

/* What one member gave to one shrink, and got from it. A set of ranks is a mask. */
struct shrink {
    bool has_called, has_succeeded;
    uint64_t own_step, step;
    unsigned members;
};

static struct {
    struct network network;
    int size, timeout_ms;
    uint64_t salt;
    unsigned kills_in_shrink; /* Of each thousand calls. */
    bool splits_in_shrink, has_split, has_stalls;
    pp_port *ports[MOST_RANKS];
    struct shrink shrinks[MOST_SHRINKS][MOST_RANKS];
} run;

static struct {
    unsigned collectives, shrinks, steps_back, minorities, left_out, losers, winners, late_deaths;
} seen;

/* ---- Faults ---- */

static void sleep_a_while(void)
{
    world_sleep(world_random(1 + (run.network.max_delay << world_random(7))));
}

static void kill_any(void *unused)
{
    (void)unused;
    sleep_a_while();
    faults_kill(world_chance(400) ? 0 : (int)world_random((uint64_t)run.size));
}

static void split(void *unused)
{
    (void)unused;
    sleep_a_while();
    faults_partition();
}

static void split_once(void)
{
    if (!run.has_split)
        world_spawn(split, NULL);
    run.has_split = true;
}

static bool has_any_lacked_memory(void)
{
    for (int i = 0; i < run.size; i++)
        if (faults_has_lacked_memory(i))
            return true;
    return false;
}

/* Whether a living member may be taken for lost, or be too late. */
static bool is_detection_imperfect(void)
{
    bool has_vanished = false;
    for (int i = 0; i < run.size; i++)
        has_vanished |= run.network.has_vanished[i];
    return run.timeout_ms >= 0 || run.has_split || has_vanished || has_any_lacked_memory();
}

/* ---- Shrinking ---- */

static unsigned members_of(const pp_group *group)
{
    unsigned members = 0;
    for (int i = 0; i < pp_group_size(group); i++) {
        world_check(i == 0 || pp_group_peer(group, i - 1) < pp_group_peer(group, i));
        members |= 1U << pp_group_peer(group, i);
    }
    return members;
}

/* A decision may be lost only if all that knew of it have died, and the others were out of reach.
 */
static void check_agreement(const struct shrink *all, int rank)
{
    const struct shrink *own = &all[rank];
    uint64_t least = UINT64_MAX;
    world_check(own->members >> rank & 1);
    for (int i = 0; i < run.size; i++) {
        const struct shrink *other = &all[i];
        if (own->members >> i & 1) {
            world_check(other->has_called);
            least = ppi_min(least, other->own_step);
            seen.late_deaths += faults_is_dead(i);
        } else {
            world_check(faults_is_dead(i) || is_detection_imperfect());
        }
        if (other->has_succeeded && !(faults_is_dead(i) && is_detection_imperfect()) &&
            (other->members != own->members || other->step != own->step))
            world_fail("ranks %d and %d disagree: members %x and %x", rank, i, own->members,
                       other->members);
    }
    world_check(own->step == least);
}

/* Returns NULL if this member cannot go on. */
static pp_group *shrink(pp_group *group, int rank, struct shrink *all, uint64_t *step)
{
    if (world_chance(run.kills_in_shrink))
        world_spawn(kill_any, NULL);
    if (run.splits_in_shrink && world_chance(300))
        split_once();
    if (run.has_stalls && world_chance(200))
        world_sleep(world_random(3 * PPI_SECOND));
    struct shrink *own = &all[rank];
    *own = (struct shrink){.has_called = true, .own_step = *step};
    pp_group *survivors;
    const pp_status status = pp_group_shrink(group, step, run.timeout_ms, &survivors);
    const int old_size = pp_group_size(group);
    pp_group_close(group);
    if (faults_is_dead(rank)) {
        pp_group_close(survivors);
        return NULL;
    }
    if (status != PP_OK) {
        if (!is_detection_imperfect())
            world_fail("rank %d: %s", rank, pp_last_error());
        seen.left_out += status == PP_ERR_TIMEOUT;
        seen.losers += run.has_split && status == PP_ERR_PEER_LOST;
        return NULL;
    }
    *own = (struct shrink){true, true, own->own_step, *step, members_of(survivors)};
    check_agreement(all, rank);
    seen.shrinks++;
    seen.steps_back += *step < own->own_step;
    seen.minorities += 2 * pp_group_size(survivors) < old_size;
    seen.winners += run.has_split;
    return survivors;
}

/* ---- The loop ---- */

static bool take_step(pp_port *lane, int rank, pp_group *group, uint64_t step)
{
    int under_way = 0;
    pp_status failure = PP_OK;
    const uint64_t choice = ppi_mix(run.salt, step);
    for (uint64_t i = 0; i <= choice % MOST_AT_ONCE && failure == PP_OK; i++) {
        post_collective(group, ppi_mix(choice, i), &under_way, &failure);
        seen.collectives++;
        if (world_chance(200))
            world_sleep(world_random(run.has_stalls && world_chance(100) ? PPI_SECOND
                                                                         : 200 * PPI_MICROSECOND));
    }
    while (under_way > 0)
        succeeded(rank, rank, rank_wait(lane));
    /* The last step ends with a shrink, which may fail a slower member's last collectives. */
    if (failure != PP_OK && !is_detection_imperfect() && step < STEPS - 1)
        succeeded(rank, ANY_RANK, failure);
    return failure == PP_OK;
}

static void train(pp_port *lane, int rank)
{
    pp_group *group;
    if (!succeeded(rank, rank, pp_group_open(lane, NULL, run.size, 1, &group)))
        return;
    pp_group_set_timeout(group, run.timeout_ms);
    uint64_t step = 0;
    for (int round = 0; group && round < MOST_SHRINKS && step < STEPS; round++) {
        while (step < STEPS && take_step(lane, rank, group, step))
            step++;
        group = shrink(group, rank, run.shrinks[round], &step);
    }
}

static void run_rank(void *argument)
{
    const int rank = (int)((pp_port **)argument - run.ports);
    if (!faults_start(rank, PP_OK))
        return;
    if (!run.splits_in_shrink && run.salt % 7 == 0)
        split_once();
    train(run.ports[rank], rank);
    /* A member that could not even call the shrink must not be waited for. */
    if (faults_has_lacked_memory(rank))
        faults_kill(rank);
    faults_close(rank);
}

static const char *run_seed(void)
{
    static const char *const settings[] = {"", "credit_window=4K receive_budget=4K",
                                           "rendezvous_threshold=4K", "rendezvous_threshold=1"};
    memset(&run, 0, sizeof run);
    run.size = 1 + (int)world_random(MOST_RANKS);
    run.salt = world_random(UINT64_MAX);
    run.kills_in_shrink = world_chance(500) ? 300 : 0;
    run.splits_in_shrink = world_chance(250);
    run.has_stalls = world_chance(300);
    run.timeout_ms = run.has_stalls ? 1 << world_random(11) : -1;
    faults_begin(&run.network, run.size);
    const uint64_t hosts = 1 + world_random(4);
    for (int i = 0; i < run.size; i++) {
        run.ports[i] = faults_open(i, settings[world_random(4)]);
        run.ports[i]->job->host = world_random(hosts);
        world_spawn(run_rank, &run.ports[i]);
    }
    return world_run();
}

static void check_coverage(void)
{
    print_message("%u collectives and %u shrinks. After a partition, %u succeeded and %u failed\n",
                  seen.collectives, seen.shrinks, seen.winners, seen.losers);
    assert_true(seen.steps_back && seen.minorities && seen.left_out && seen.late_deaths);
    assert_true(seen.winners && seen.losers);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
