/* Injects random faults into a simulated job, and checks what the failure detector promises:
 *
 *   Accuracy      No rank loses a running rank that it could reach, unless a dispute expels one.
 *   Completeness  Every survivor learns of every crash, and every dispute is settled.
 *   Agreement     Ranks that have not lost each other have lost the same ranks.
 *   Termination   Every survivor passes the shutdown barrier, and none passes it early.
 *
 * Usage: test_sim_membership FIRST_SEED [COUNT] */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim_membership/network.h"

/* After an outage, ARP brings the pairs of hosts back up to this far apart. */
#define ARP_DELAY PPI_SECOND

/* What the scenario has done, and therefore which losses it allows. */
static struct history {
    bool is_host_down[MAX_HOSTS];
    bool is_far_side[MAX_HOSTS]; /* Of the one partition that was long enough to lose hosts. */
    uint64_t healing_begins;
    bool has_verdict; /* Some rank has lost a rank across that partition. */
    /* While the hosts come back one by one, the sides are ill-defined. If the first verdict or
     * another fault comes only then, a side may split further, but its parts must still agree. */
    bool sides_may_split;
    bool has_accused[MAX_RANKS][MAX_RANKS];
    bool is_in_dispute[MAX_RANKS];
    bool is_in_barrier[MAX_RANKS];
} history;

/* How often each kind of event has happened over all seeds. A kind that never happens fails. */
static struct {
    long crashes, losses_by_partition, expulsions, crashes_in_close;
} totals;

static struct rank *random_rank(void)
{
    return &world.ranks[random_below((uint64_t)world.size)];
}

static bool has_lost(const struct rank *rank, const struct rank *other)
{
    return ppi_lost_ranks_has(rank->lost_ranks, PPI_FAILED_RANKS, other->number);
}

static bool is_running(const struct rank *rank)
{
    return rank->life == ALIVE && rank->stopped_until <= world.now;
}

/* Long enough for the ranks to find one dead host after another, each after a timeout. */
static uint64_t settling_time(void)
{
    return (uint64_t)(world.host_count + 1) * (world.peer_timeout + 6 * PPI_SECOND);
}

/* ---- Faults ---- */

static void crash_some_ranks(void)
{
    const uint64_t count = random_below(4) ? 1 : 1 + random_below((uint64_t)world.size);
    for (uint64_t i = 0; i < count; i++)
        rank_crash(random_rank());
    totals.crashes++;
}

static void crash_a_host(void)
{
    const int host = random_rank()->host;
    world_trace("host %d goes down", host);
    history.is_host_down[host] = true;
    for (int other = 0; other < world.host_count; other++)
        world.reachable_from[host][other] = world.reachable_from[other][host] = PPI_NEVER;
    EACH_RANK (rank)
        if (rank->host == host)
            rank_crash(rank);
}

static void stop_a_rank(void)
{
    struct rank *rank = random_rank();
    const uint64_t duration = random_below(3 * world.peer_timeout);
    world_trace("rank %d stops for %s", rank->number, ppi_time_text(duration).text);
    rank->stopped_until = ppi_max(rank->stopped_until, world.now + duration);
}

static void reset_connections(void)
{
    struct rank *rank = random_rank();
    world_trace("rank %d has its connections reset", rank->number);
    network_reset_all(rank);
}

static void stall_a_link(void)
{
    struct rank *rank = random_rank();
    if (!is_running(rank))
        return;
    ppi_detector_suspect(rank->detector, random_rank()->number);
    rank_wake(rank, world.now);
}

static void break_a_link(void)
{
    struct rank *accuser = random_rank(), *accused = random_rank();
    if (accuser == accused || !is_running(accuser) || history.is_in_barrier[accuser->number])
        return;
    world_trace("rank %d gives up on rank %d", accuser->number, accused->number);
    history.has_accused[accuser->number][accused->number] = true;
    history.is_in_dispute[accuser->number] = history.is_in_dispute[accused->number] = true;
    ppi_detector_accuse(accuser->detector, accused->number, random_below(4) == 0);
    rank_wake(accuser, world.now);
}

/* Puts a random set of hosts on the far side for `duration`, and then heals the network. */
static void partition(bool *is_far_side, uint64_t duration)
{
    for (int host = 0; host < world.host_count; host++)
        if ((is_far_side[host] = random_below(2)))
            world_trace("host %d is cut off for %s", host, ppi_time_text(duration).text);
    for (int one = 0; one < world.host_count; one++)
        for (int other = 0; other < one; other++)
            if (is_far_side[one] != is_far_side[other] && !history.is_host_down[one] &&
                !history.is_host_down[other])
                world.reachable_from[one][other] = world.reachable_from[other][one] =
                    world.now + duration + random_below(ARP_DELAY);
}

/* An outage that must lose nobody. The margin is for ARP, and for one attempt to connect. */
static void interrupt_briefly(void)
{
    const uint64_t margin = ARP_DELAY + PPI_SECOND;
    if (world.peer_timeout <= margin)
        return;
    const uint64_t duration = random_below(world.peer_timeout - margin);
    partition((bool[MAX_HOSTS]){false}, duration);
    world_run_for(duration + 2 * margin);
}

/* The partition may heal before, amid or after the two sides' verdicts. */
static void partition_for_long(void)
{
    const uint64_t duration =
        world.peer_timeout + random_below(random_below(3) ? 4 * PPI_SECOND : settling_time());
    partition(history.is_far_side, duration);
    history.healing_begins = world.now + duration;
    world_run_for(duration);
    history.sides_may_split = random_below(3) == 0;
    if (!history.sides_may_split)
        world_run_for(ARP_DELAY + 4 * PPI_SECOND);
}

/* ---- Checks ---- */

static void check_accuracy(const struct rank *rank, int number)
{
    const struct rank *lost = &world.ranks[number];
    if (lost->life == CRASHED)
        return;
    if (history.is_far_side[rank->host] != history.is_far_side[lost->host]) {
        totals.losses_by_partition++;
        history.sides_may_split |= !history.has_verdict && world.now > history.healing_begins;
        history.has_verdict = true;
    } else if (history.is_in_dispute[number] || history.is_in_dispute[rank->number]) {
        totals.expulsions++;
    } else if (!history.sides_may_split) {
        world_fail("rank %d lost rank %d, which was healthy and reachable", rank->number, number);
    }
}

static void check_agreement(const struct rank *rank, const struct rank *other)
{
    EACH_RANK (third)
        if (has_lost(rank, third) != has_lost(other, third))
            world_fail("ranks %d and %d go on together, but disagree on the loss of rank %d",
                       rank->number, other->number, third->number);
}

static void check_settled(void)
{
    EACH_RANK (rank) {
        EACH_RANK (other) {
            if (rank->life != ALIVE || has_lost(rank, other))
                continue;
            if (other->life == CRASHED)
                world_fail("rank %d never learned of the crash of rank %d", rank->number,
                           other->number);
            if (history.has_accused[rank->number][other->number])
                world_fail("the dispute of ranks %d and %d was never settled", rank->number,
                           other->number);
            check_agreement(rank, other);
        }
    }
}

static void check_nobody_finished_early(void)
{
    EACH_RANK (rank)
        EACH_RANK (other)
            if (rank->life == FINISHED && other->life == ALIVE &&
                !history.is_in_barrier[other->number] &&
                !ppi_lost_ranks_has(rank->lost_ranks, PPI_DECLARED_RANKS, other->number))
                world_fail("rank %d finished before rank %d had closed", rank->number,
                           other->number);
}

/* ---- Scenarios ---- */

typedef void (*fault)(void);

#define PICK(faults) (faults)[random_below(sizeof(faults) / sizeof *(faults))]

/* Faults come close enough together to overlap with the recovery from earlier faults. */
static void pause_briefly(void)
{
    world_run_for(random_below(random_below(2) ? 4 * world.max_latency : 2 * PPI_SECOND));
}

static void run_faults(void)
{
    static const fault of_processes[] = {crash_some_ranks,  crash_some_ranks, stop_a_rank,
                                         reset_connections, stall_a_link,     break_a_link};
    static const fault of_hosts[] = {crash_a_host, interrupt_briefly, crash_some_ranks,
                                     stop_a_rank,  reset_connections, stall_a_link};
    static const fault around_partition[] = {crash_some_ranks, reset_connections, stall_a_link};
    const uint64_t scenario = random_below(3), count = 1 + random_below(6);
    const uint64_t partition_at = random_below(count);
    /* Where no verdict depends on a race of timeouts, messages may be slower than PPI_ACK_TIMEOUT.
     */
    if (scenario == 0 && random_below(4) == 0)
        world.max_latency *= 20;
    for (uint64_t i = 0; i < count; i++) {
        if (scenario == 2 && i == partition_at)
            partition_for_long();
        else if (scenario == 2)
            PICK(around_partition)();
        else
            (scenario == 0 ? PICK(of_processes) : PICK(of_hosts))();
        pause_briefly();
    }
}

static void close_job(void)
{
    static const fault in_close[] = {crash_some_ranks, stop_a_rank, reset_connections};
    const long crashes_before = totals.crashes;
    const int first = random_rank()->number;
    for (int i = 0; i < world.size; i++) {
        struct rank *rank = &world.ranks[(first + i) % world.size];
        check_nobody_finished_early();
        history.is_in_barrier[rank->number] = true;
        if (rank->life == ALIVE) {
            world_trace("rank %d closes", rank->number);
            ppi_detector_enter(rank->detector, PPI_DETECTOR_PORT_CLOSED);
            ppi_detector_enter(rank->detector, PPI_DETECTOR_IN_BARRIER);
            rank_wake(rank, world.now);
        }
        if (random_below((uint64_t)world.size) < 2) {
            pause_briefly();
            PICK(in_close)();
            pause_briefly();
        }
    }
    totals.crashes_in_close += totals.crashes - crashes_before;
    world_run_for(settling_time() + 3 * world.peer_timeout);
    EACH_RANK (rank)
        if (rank->life == ALIVE)
            world_fail("rank %d never finished closing", rank->number);
}

static void run_seed(uint64_t seed)
{
    history = (struct history){0};
    world.on_loss = check_accuracy;
    world_begin(seed);
    world_run_for(random_below(5 * PPI_SECOND));
    run_faults();
    /* Some jobs close while they are still recovering. */
    if (random_below(4) > 0) {
        world_run_for(settling_time() + 3 * world.peer_timeout);
        check_settled();
    }
    close_job();
    world_end();
}

int main(int argc, char **argv)
{
    const uint64_t first = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    const uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    for (uint64_t seed = first; seed < first + count; seed++)
        run_seed(seed);
    printf("%" PRIu64 " seeds: %ld crashes, %ld of them in close, %ld losses across a partition, "
           "%ld losses by expulsion\n",
           count, totals.crashes, totals.crashes_in_close, totals.losses_by_partition,
           totals.expulsions);
    const bool saw_everything =
        totals.crashes_in_close && totals.losses_by_partition && totals.expulsions;
    return count < 100 || saw_everything ? EXIT_SUCCESS : EXIT_FAILURE;
}
