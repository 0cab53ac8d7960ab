/* Kills ranks, and stands in for the failure detector: decides which rank to expel when one reports
 * another, and notifies each rank of a loss after its own delay. */
#include "tests/sim/faults.h"

#include <stdio.h>

#include "base/units.h"
#include "core/engine/life_cycle.h"
#include "core/state/lost_ranks.h"
#include "tests/sim/heap.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"
#include "tests/test.h"

/* A victim dies a random time after it reaches its fatal moment. */
enum moment { NEVER, IN_START, IN_WORK, IN_CLOSE, AFTER_A_DEATH, IN_COPY, MOMENTS };

struct rank {
    pp_port *port; /* NULL once the port is closed. */
    struct account account;
    enum moment fatal, now;
    bool is_told[SIM_MAX_RANKS], has_heard[SIM_MAX_RANKS];
    bool has_reported[SIM_MAX_RANKS], is_at_fault, has_left;
};

static struct {
    struct network *network;
    int size;
    bool has_deaths, is_split;
    struct rank ranks[SIM_MAX_RANKS];
} job;

static struct {
    unsigned deaths[MOMENTS], deaths_of_rank_0, failed_allocations, memory_errors, splits, outages;
    unsigned expulsions;
} seen;

static int number_of(const struct rank *rank)
{
    return (int)(rank - job.ranks);
}

bool faults_is_dead(int rank)
{
    return job.network->is_dead[rank];
}

bool faults_has_lacked_memory(int rank)
{
    return job.ranks[rank].account.failures > 0;
}

/* A rank whose start has failed closes its links at once, but may take long to return. */
static bool is_failing_to_start(int rank)
{
    return job.ranks[rank].port && job.ranks[rank].port->job->phase == PPI_FAILED &&
           job.ranks[rank].port->job->is_cut_off;
}

static bool are_separated(int rank, int other)
{
    if (other == ANY_RANK)
        return job.has_deaths;
    return rank != other &&
           (faults_is_dead(rank) || faults_is_dead(other) || is_failing_to_start(other) ||
            job.network->is_apart[rank] != job.network->is_apart[other]);
}

static unsigned failed_allocations(void)
{
    unsigned count = 0;
    for (int i = 0; i < job.size; i++)
        count += job.ranks[i].account.failures;
    return count;
}

static void sleep_a_while(void)
{
    world_sleep(world_random(1 + (job.network->max_delay << world_random(10))));
}

static struct rank *owner_of(const void *field)
{
    return job.ranks + ((const char *)field - (char *)job.ranks) / (ptrdiff_t)sizeof *job.ranks;
}

/* `told` points into some rank's `is_told`, and so names both ranks. */
static void notify_of_loss(void *told)
{
    struct rank *rank = owner_of(told);
    const int other = (int)((bool *)told - rank->is_told);
    heap_charge(&rank->account);
    if (world_chance(300))
        world_sleep(world_random(world_chance(800) ? PPI_SECOND : 10 * PPI_SECOND));
    else
        sleep_a_while();
    const bool is_loss = are_separated(number_of(rank), other);
    /* A process is seen to end only from its own side of a partition. */
    if (rank->port && faults_is_dead(other) && !faults_is_dead(number_of(rank)) &&
        !job.network->has_vanished[other] &&
        job.network->is_apart[other] == job.network->is_apart[number_of(rank)])
        ppi_lost_ranks_note_ended(rank->port->job->losses.table, other);
    if (rank->port)
        ppi_lost_ranks_declare(rank->port->job->losses.table, other, 1);
    if (rank->port && is_loss)
        ppi_mark_rank_lost(rank->port->job, other, "it died");
    else if (rank->port)
        ppi_mark_rank_departed(rank->port->job, other, "it has left");
    *(bool *)told = is_loss;
}

static void reach_moment(struct rank *rank, enum moment moment);

static void end_rank(struct rank *victim)
{
    const int number = number_of(victim);
    if (faults_is_dead(number))
        return;
    job.has_deaths = true;
    network_kill(job.network, number);
    for (int i = 0; i < job.size; i++) {
        if (i == number)
            continue;
        world_spawn(notify_of_loss, &job.ranks[i].is_told[number]);
        world_spawn(notify_of_loss, &victim->is_told[i]);
        reach_moment(&job.ranks[i], AFTER_A_DEATH);
    }
}

void faults_kill(int rank)
{
    end_rank(&job.ranks[rank]);
}

void faults_partition(void)
{
    const bool is_host_apart = world_chance(500);
    unsigned apart = 0;
    for (int i = 0; i < job.size; i++)
        apart |= (unsigned)(job.network->is_local[i] ? is_host_apart : world_chance(500)) << i;
    network_split(job.network, apart);
    for (int i = 0; i < job.size; i++)
        for (int other = 0; other < job.size; other++)
            if ((apart >> i ^ apart >> other) & 1) {
                job.has_deaths = true;
                world_spawn(notify_of_loss, &job.ranks[i].is_told[other]);
            }
}

/* `report` points into some rank's `has_reported`, and so names both ranks. */
static void decide_report(void *report)
{
    struct rank *reporter = owner_of(report);
    struct rank *suspect = &job.ranks[(bool *)report - reporter->has_reported];
    sleep_a_while();
    if (are_separated(number_of(reporter), number_of(suspect)) || suspect->has_left)
        return;
    if (suspect->port) {
        world_check(failed_allocations() > 0);
        seen.expulsions++;
        end_rank(reporter->is_at_fault || !reporter->port || world_chance(500) ? reporter
                                                                               : suspect);
        return;
    }
    suspect->has_left = true;
    for (struct rank *rank = job.ranks; rank < job.ranks + job.size; rank++)
        if (rank != suspect)
            world_spawn(notify_of_loss, &rank->is_told[number_of(suspect)]);
}

static void note_loss(struct ppi_bootstrap *bootstrap, int other, bool is_own_fault)
{
    struct rank *rank = (struct rank *)bootstrap;
    rank->is_at_fault |= is_own_fault;
    if (!rank->has_reported[other])
        world_spawn(decide_report, &rank->has_reported[other]);
    rank->has_reported[other] = true;
}

static void kill_after_delay(void *argument)
{
    struct rank *victim = argument;
    sleep_a_while();
    seen.deaths[victim->now] += victim->port != NULL;
    seen.deaths_of_rank_0 += victim == job.ranks;
    end_rank(victim);
}

/* The outage may be longer or shorter than `rail_timeout`, but is always shorter than
 * `peer_timeout`. */
static void cause_outage(void *rank)
{
    unsigned *const masks[] = {&job.network->blocked_out[number_of(rank)],
                               &job.network->blocked_in[number_of(rank)]};
    sleep_a_while();
    const unsigned rails = 1 + (unsigned)world_random((1U << SIM_RAILS) - 1);
    *masks[world_random(2)] = rails;
    *masks[world_random(2)] = rails;
    world_sleep(world_random(2 * PPI_SECOND));
    *masks[0] = *masks[1] = 0;
    seen.outages++;
}

static void reach_moment(struct rank *rank, enum moment moment)
{
    if (moment < AFTER_A_DEATH)
        rank->now = moment;
    if (moment < AFTER_A_DEATH && world_chance(15))
        world_spawn(cause_outage, rank);
    if (rank->fatal != moment)
        return;
    rank->fatal = NEVER;
    world_spawn(kill_after_delay, rank);
}

static bool dies_in_copy(int rank)
{
    if (job.ranks[rank].fatal != IN_COPY || !world_chance(300))
        return false;
    reach_moment(&job.ranks[rank], IN_COPY);
    return true;
}

void faults_begin(struct network *network, int size)
{
    memset(&job, 0, sizeof job);
    job.network = network;
    job.size = size;
    network_shape_at_random(network, size);
    network->dies_in_copy = dies_in_copy;
    const uint64_t kind = world_random(10);
    for (int victims = 1 + world_chance(400) + world_chance(200); victims > 0; victims--) {
        struct rank *rank = &job.ranks[world_random((uint64_t)size)];
        if (kind < 4) {
            rank->fatal = (enum moment)(IN_START + world_random(victims == 1 ? 3 : 4));
            if (network->is_local[number_of(rank)] && world_chance(600))
                rank->fatal = IN_COPY;
        } else if (kind < 7) {
            rank->account.fails_in = 1 + (unsigned)world_random(32U << world_random(6));
            rank->account.fails_next = world_chance(500) ? 0 : 800;
        }
    }
}

static void on_loss(pp_port *lane, int other, void *user)
{
    struct rank *rank = user;
    world_check(lane == rank->port && other != number_of(rank) && !rank->has_heard[other]);
    rank->has_heard[other] = true;
    if (are_separated(number_of(rank), other))
        return;
    /* Until the failure detector decides, only the rank that reported the loss may know of it. */
    if (failed_allocations() == 0 || !rank->has_reported[other])
        world_fail("rank %d lost rank %d, which lives: %s", number_of(rank), other,
                   pp_last_error());
    job.is_split = true;
}

bool faults_has_heard(int rank, int other)
{
    return job.ranks[rank].has_heard[other];
}

bool faults_have_split_the_job(void)
{
    for (int i = 0; i < job.size && !job.is_split && failed_allocations() > 0; i++) {
        const pp_port *port = job.ranks[i].port;
        for (int other = 0; port && other < job.size; other++)
            job.is_split |= !are_separated(i, other) && rank_has_given_up_on(port, other);
    }
    return job.is_split;
}

pp_port *faults_open(int number, const char *settings)
{
    struct rank *rank = &job.ranks[number];
    const unsigned fails_in = rank->account.fails_in;
    rank->account.fails_in = 0;
    heap_charge(&rank->account);
    rank->port = rank_open(job.network, number, settings);
    world_ok(ppi_losses_open(rank->port->job, job.size, NULL));
    rank->port->job->bootstrap = (struct ppi_bootstrap *)rank;
    rank->port->job->note_loss = note_loss;
    pp_on_peer_lost(rank->port, on_loss, rank);
    rank->account.fails_in = fails_in;
    return rank->port;
}

/* A rank that died at work must not be said to have closed its port. */
static bool error_claims_a_false_close(void)
{
    char words[64];
    for (int i = 0; i < job.size; i++) {
        snprintf(words, sizeof words, "rank %d closed its port while", i);
        if (job.ranks[i].port && job.ranks[i].now != IN_CLOSE && strstr(pp_last_error(), words))
            return true;
    }
    return false;
}

bool faults_judge(int rank, int other, pp_status status, const char *call)
{
    const bool is_loss = status == PP_ERR_PEER_LOST;
    seen.memory_errors += status == PP_ERR_MEMORY;
    world_check(!is_loss || !error_claims_a_false_close());
    if (status == PP_OK || (is_loss && are_separated(rank, other)) ||
        (failed_allocations() > 0 && (is_loss || status == PP_ERR_MEMORY)))
        return status == PP_OK;
    world_fail("rank %d: %s: %s: %s", rank, call, pp_strerror(status), pp_last_error());
}

static void free_rank(struct rank *rank)
{
    pp_port *port = rank->port;
    rank->port = NULL;
    rank_free(port);
    if (rank->account.bytes != 0)
        world_fail("rank %d has leaked %zu bytes", number_of(rank), rank->account.bytes);
    seen.failed_allocations += rank->account.failures;
}

bool faults_start(int number, pp_status prepared)
{
    struct rank *rank = &job.ranks[number];
    reach_moment(rank, IN_START);
    pp_status status = prepared;
    if (status == PP_OK)
        status = ppi_job_start(rank->port->job, number, job.size);
    if (succeeded(number, ANY_RANK, status == PP_ERR_BOOTSTRAP ? PP_ERR_PEER_LOST : status)) {
        rank_start_background(rank->port);
        reach_moment(rank, IN_WORK);
        return true;
    }
    /* To the others, a rank that fails to start is lost. */
    free_rank(rank);
    end_rank(rank);
    return false;
}

bool faults_close(int number)
{
    struct rank *rank = &job.ranks[number];
    bool was_told[SIM_MAX_RANKS];
    memcpy(was_told, rank->is_told, sizeof was_told);
    reach_moment(rank, IN_CLOSE);
    rank_stop_background(rank->port);
    /* Each workload quiesces after its accesses, so pp_close reports a failed access only after a
     * loss. */
    const pp_status status = ppi_job_close(rank->port->job);
    const bool is_whole =
        succeeded(number, ANY_RANK, status == PP_ERR_ACCESS ? PP_ERR_PEER_LOST : status);
    for (int i = 0; i < job.size; i++)
        world_check(!was_told[i] || rank->has_heard[i]);
    job.is_split |= !is_whole && rank->account.failures > 0;
    const bool is_split = faults_have_split_the_job();
    seen.splits += is_split;
    free_rank(rank);
    return !faults_is_dead(number) && (is_whole || !is_split);
}

void faults_check_coverage(void)
{
    print_message("Deaths: %u in start-up, %u at work, %u in pp_close. Failed allocations: %u\n",
                  seen.deaths[IN_START], seen.deaths[IN_WORK], seen.deaths[IN_CLOSE],
                  seen.failed_allocations);
    assert_true(seen.deaths[IN_START] && seen.deaths[IN_WORK] && seen.deaths[IN_CLOSE]);
    assert_true(seen.deaths_of_rank_0 && seen.memory_errors && seen.splits && seen.outages);
    assert_true(seen.expulsions);
}
