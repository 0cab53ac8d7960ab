/* One-sided access from a seed, while links are cut, ranks are busy or die, and regions are
 * revoked. The checks look straight into the owner's memory. */
#include <stdlib.h>

#include "base/units.h"
#include "tests/sim/faults.h"
#include "tests/sim/heap.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/shm.h"
#include "tests/sim/world.h"

enum { MAX_RANKS = 4, ROUNDS = 2, ACCESSES = 60, CELLS = 3, CELL_SIZE = 14000 };
enum { WRITERS = MAX_RANKS * SIM_LANES, REVOKED = 0xee };

/* Each lane of each rank has its own cells in every region, and at most one access in flight for
 * each cell. */
struct memory {
    uint64_t word;
    uint64_t scratch; /* Bare signals write here, and nothing reads it. */
    uint8_t cells[WRITERS][CELLS][CELL_SIZE];
};

struct cell {
    struct owner *owner;
    uint8_t *bytes;
    size_t size; /* Once the last put is done, this many bytes equal `fill`. */
    uint8_t fill;
    uint8_t *local; /* The buffer of the access in flight, or NULL. */
    uint64_t signal;
    bool is_signalled, owes_signal;
    bool is_undefined; /* A put failed, so part of it may have landed, or may still land. */
    int writer;
};

/* One rank's region in one round, and the record of the accesses to it. */
struct owner {
    struct memory *memory; /* Points to `own`, or to memory from pp_alloc. */
    struct memory own;
    pp_remote remote;
    int rank;
    bool is_exposed, is_revoking, is_revoked, is_freed;
    struct cell cells[WRITERS][CELLS];
    uint64_t adds, adds_in_doubt, final_word;
    bool was_previous[WRITERS * ACCESSES]; /* No two adds may find the same value. */
    /* A bare signal has no `done`, and no cell. Both arrays are indexed by source. */
    unsigned bare_signals[MAX_RANKS], bare_signals_heard[MAX_RANKS];
};

struct rank {
    pp_port *port;
    int rank, round, lanes_working, lanes_busy;
    unsigned reported_failures;
};

static struct {
    struct network network;
    int size;
    struct rank ranks[MAX_RANKS];
    struct owner owners[ROUNDS][MAX_RANKS];
} run;

static struct {
    uint64_t in_cq_data, following, refusals, failovers, late_writes, frees, reports;
} seen;

static void check_filled(const uint8_t *bytes, size_t size, uint8_t fill)
{
    world_check(size == 0 || (bytes[0] == fill && memcmp(bytes, bytes + 1, size - 1) == 0));
}

/* Memory that is freed while it is exposed lasts until its region is revoked. */
static bool has_memory(const struct owner *owner)
{
    return owner->is_exposed && !(owner->is_freed && owner->is_revoking);
}

static void check_cell(const struct cell *cell)
{
    if (has_memory(cell->owner) && !cell->owner->is_revoked && !cell->is_undefined)
        check_filled(cell->bytes, cell->size, cell->fill);
}

/* The value's low bits name the cell, and are all ones for a bare signal. */
static void on_signal(pp_port *lane, int source, uint64_t value, void *user)
{
    struct owner *owner = user;
    world_check(!owner->is_revoked);
    if (value % 4 == CELLS) {
        owner->bare_signals_heard[source]++;
        return;
    }
    struct cell *cell = &owner->cells[source * SIM_LANES + (lane != pp_lane(lane, 0))][value % 4];
    if (cell->is_undefined)
        return;
    world_check(cell->owes_signal && !cell->is_signalled && value == cell->signal);
    cell->is_signalled = true;
    check_cell(cell);
}

static bool went_well(int writer, const struct owner *owner, pp_status status)
{
    if (status != PP_ERR_ACCESS)
        return succeeded(writer, owner->rank, status);
    world_check(owner->is_revoking);
    seen.refusals++;
    return false;
}

/* Returns whether the access succeeded. */
static bool end_access(struct cell *cell, pp_status status)
{
    world_check(cell->local);
    explicit_bzero(cell->local, CELL_SIZE);
    free(cell->local);
    cell->local = NULL;
    return went_well(cell->writer, cell->owner, status);
}

static void end_put(pp_port *lane, pp_status status, void *user)
{
    (void)lane;
    struct cell *cell = user;
    if (!cell->is_undefined && (status == PP_OK || status == PP_ERR_ACCESS))
        world_check(cell->is_signalled == (cell->owes_signal && status == PP_OK));
    cell->is_undefined |= !end_access(cell, status);
    cell->is_signalled = cell->owes_signal = false;
    check_cell(cell);
}

static void end_get(pp_port *lane, pp_status status, void *user)
{
    (void)lane;
    struct cell *cell = user;
    if (status == PP_OK && !cell->is_undefined)
        check_filled(cell->local, cell->size, cell->fill);
    end_access(cell, status);
}

static void end_add(pp_port *lane, pp_status status, void *user)
{
    (void)lane;
    struct cell *cell = user;
    struct owner *owner = cell->owner;
    const uint64_t previous = *(uint64_t *)cell->local;
    if (end_access(cell, status)) {
        world_check(previous < sizeof owner->was_previous && !owner->was_previous[previous]);
        owner->was_previous[previous] = true;
        owner->adds++;
    } else {
        owner->adds_in_doubt += status != PP_ERR_ACCESS;
    }
}

static uint64_t random_signal(unsigned low_bits)
{
    return world_random(UINT64_C(1) << 14) << (world_chance(700) ? 2 : 50) | low_bits;
}

/* Accesses the cell as three spans of random sizes, the last bytes first. */
static pp_status access_spans(pp_port *lane, const struct cell *cell, uint64_t offset, bool is_get,
                              pp_done done)
{
    enum { SPANS = 3 };
    pp_span spans[SPANS];
    for (size_t i = 0, end = cell->size; i < SPANS; i++) {
        const size_t start = i + 1 < SPANS ? world_random(end + 1) : 0;
        spans[i] = (pp_span){offset + start, cell->local + start, end - start};
        end = start;
    }
    const pp_remote *remote = &cell->owner->remote;
    return is_get ? pp_get_many(lane, remote, spans, SPANS, done)
                  : pp_put_many(lane, remote, spans, SPANS,
                                cell->owes_signal ? &cell->signal : NULL, done);
}

static void begin_access(pp_port *lane, struct cell *cell, unsigned index)
{
    struct owner *owner = cell->owner;
    const pp_remote *remote = &owner->remote;
    const uint64_t offset = (uint64_t)(cell->bytes - (uint8_t *)owner->memory);
    const uint64_t kind = world_random(6);
    pp_done done = {kind == 0 ? end_add : kind == 1 ? end_get : end_put, cell};
    check_cell(cell);
    cell->local = sim_allocate(CELL_SIZE);

    pp_status status;
    if (kind == 0) {
        status = pp_atomic(lane, remote, 0, PP_ATOMIC_ADD, 1, 0, (void *)cell->local, done);
    } else if (kind == 1) {
        status = world_chance(300) ? access_spans(lane, cell, offset, true, done)
                                   : pp_get(lane, remote, offset, cell->local, cell->size, done);
    } else {
        cell->size = world_random(world_chance(500) ? 100 : CELL_SIZE);
        memset(cell->local, ++cell->fill, cell->size);
        cell->owes_signal = kind > 2;
        cell->signal = random_signal(index);
        status = world_chance(300)   ? access_spans(lane, cell, offset, false, done)
                 : cell->owes_signal ? pp_put_signal(lane, remote, offset, cell->local, cell->size,
                                                     cell->signal, done)
                                     : pp_put(lane, remote, offset, cell->local, cell->size, done);
    }
    if (status != PP_OK)
        done.call(lane, status, cell);
}

static void send_bare_signals(pp_port *lane, struct owner *owner)
{
    for (uint64_t left = world_random(100); left > 0; left--) {
        static const uint64_t word = 1;
        const bool has_word = world_chance(500);
        pp_status status = pp_put_signal(lane, &owner->remote, offsetof(struct memory, scratch),
                                         has_word ? &word : NULL, has_word ? sizeof word : 0,
                                         random_signal(CELLS), (pp_done){0});
        owner->bare_signals[pp_rank(lane)] += went_well(pp_rank(lane), owner, status);
    }
}

static void on_revoked(pp_port *lane, pp_status status, void *user)
{
    (void)lane;
    struct owner *owner = user;
    world_ok(status);
    owner->is_revoked = true;
    if (!has_memory(owner))
        return;
    owner->final_word = owner->memory->word;
    memset(owner->memory, REVOKED, sizeof *owner->memory);
}

static void revoke_own(pp_port *lane, struct owner *owner)
{
    if (owner->is_revoking || !owner->is_exposed)
        return;
    owner->is_revoking = true;
    const bool waits = world_chance(300);
    const pp_status status = waits ? pp_withdraw(lane, &owner->remote)
                                   : pp_revoke(lane, &owner->remote, (pp_done){on_revoked, owner});
    owner->is_revoking = succeeded(owner->rank, owner->rank, status);
    if (waits && status == PP_OK)
        on_revoked(lane, status, owner);
}

static void free_own(pp_port *lane, struct owner *owner)
{
    if (!owner->is_exposed || owner->memory == &owner->own || owner->is_freed)
        return;
    owner->is_freed = true;
    seen.frees++;
    pp_free(lane, owner->memory);
}

static void work_on_lane(struct rank *rank, int index)
{
    pp_port *lane = pp_lane(rank->port, index);
    struct owner *owners = run.owners[rank->round];
    for (int i = 0; i < ACCESSES; i++) {
        struct owner *owner = &owners[world_random((uint64_t)run.size)];
        const unsigned which = (unsigned)world_random(CELLS);
        struct cell *cell = &owner->cells[rank->rank * SIM_LANES + index][which];
        while (cell->local)
            succeeded(rank->rank, rank->rank, rank_wait(lane));
        if (!owner->is_exposed)
            continue;
        begin_access(lane, cell, which);
        if (world_chance(20))
            send_bare_signals(lane, owner);
        if (world_chance(30))
            succeeded(rank->rank, ANY_RANK, pp_flush(lane));
        if (world_chance(4))
            revoke_own(lane, &owners[rank->rank]);
        if (world_chance(8))
            free_own(lane, &owners[rank->rank]);
        /* Sometimes sleep for longer than a revocation's grace period. */
        if (world_chance(200))
            world_sleep(world_random(world_chance(30) ? PPI_SECOND : 200 * PPI_MICROSECOND));
    }

    /* Other ranks need this lane to make progress, until pp_quiesce takes over. */
    rank->lanes_working--;
    pp_wake(pp_lane(rank->port, 1 - index));
    while (rank->lanes_working > 0)
        succeeded(rank->rank, rank->rank, rank_wait(lane));
    rank->lanes_busy--;
}

static void work_on_second_lane(void *rank)
{
    work_on_lane(rank, 1);
}

static uint64_t when_lanes_are_done(void *rank)
{
    return ((struct rank *)rank)->lanes_busy ? PPI_NEVER : 0;
}

static void expose(const struct rank *rank, struct owner *owner)
{
    void *memory = &owner->own;
    if (world_chance(run.network.is_local[rank->rank] ? 500 : 200) &&
        !succeeded(rank->rank, rank->rank, pp_alloc(rank->port, sizeof owner->own, &memory)))
        return;
    owner->rank = rank->rank;
    owner->memory = memory;
    for (int i = 0; i < WRITERS * CELLS; i++)
        owner->cells[i / CELLS][i % CELLS] =
            (struct cell){owner, owner->memory->cells[i / CELLS][i % CELLS], .size = CELL_SIZE,
                          .writer = i / CELLS / SIM_LANES};
    owner->is_exposed = succeeded(rank->rank, rank->rank,
                                  pp_expose(rank->port, memory, sizeof owner->own,
                                            PP_READ | PP_WRITE, on_signal, owner, &owner->remote));
}

/* After any fault, nothing takes effect twice, or after a revocation. */
static void check_ledger(const struct owner *owner, bool is_quiescent)
{
    if (!has_memory(owner))
        return;
    const uint64_t word = owner->is_revoked ? owner->final_word : owner->memory->word;
    world_check(word >= owner->adds);
    for (int i = 0; i < run.size; i++)
        world_check(owner->bare_signals_heard[i] <= owner->bare_signals[i]);
    if (owner->is_revoked)
        check_filled((const uint8_t *)owner->memory, sizeof *owner->memory, REVOKED);
    if (!is_quiescent)
        return;
    for (int i = 0; i < WRITERS * CELLS; i++) {
        world_check(!owner->cells[i / CELLS][i % CELLS].local);
        check_cell(&owner->cells[i / CELLS][i % CELLS]);
    }
    world_check(owner->is_revoked == owner->is_revoking);
    world_check(word <= owner->adds + owner->adds_in_doubt);
    for (int i = 0; i < run.size; i++)
        world_check(owner->is_revoked || owner->bare_signals_heard[i] == owner->bare_signals[i]);
}

/* pp_quiesce reports a failed access if and only if another of the rank's bare signals has not
 * arrived. Returns whether the job became quiescent. */
static bool quiesce(struct rank *rank)
{
    const pp_status status = pp_quiesce(rank->port);
    if (status != PP_ERR_ACCESS && !succeeded(rank->rank, ANY_RANK, status))
        return false;
    unsigned failures = 0;
    for (int i = 0; i < ROUNDS * run.size; i++) {
        const struct owner *owner = &run.owners[i % ROUNDS][i / ROUNDS];
        failures += owner->bare_signals[rank->rank] - owner->bare_signals_heard[rank->rank];
    }
    world_check((status == PP_ERR_ACCESS) == (failures > rank->reported_failures));
    rank->reported_failures = failures;
    seen.reports += status == PP_ERR_ACCESS;
    return true;
}

/* Checks that each of the rank's accesses and revocations has ended. */
static void check_closed(int rank)
{
    for (int i = 0; i < ROUNDS * run.size; i++) {
        const struct owner *owner = &run.owners[i % ROUNDS][i / ROUNDS];
        for (int k = 0; k < SIM_LANES * CELLS; k++)
            world_check(!owner->cells[rank * SIM_LANES + k / CELLS][k % CELLS].local);
        world_check(i / ROUNDS != rank || owner->is_revoked == owner->is_revoking);
    }
}

static void run_rank(void *argument)
{
    struct rank *rank = argument;
    if (!faults_start(rank->rank, PP_OK))
        return;
    for (; rank->round < ROUNDS; rank->round++) {
        struct owner *mine = &run.owners[rank->round][rank->rank];
        expose(rank, mine);
        quiesce(rank);
        rank->lanes_working = rank->lanes_busy = SIM_LANES;
        world_spawn_thread(work_on_second_lane, rank);
        work_on_lane(rank, 0);
        world_wait(when_lanes_are_done, rank);
        check_ledger(mine, quiesce(rank));
        if (world_chance(500))
            revoke_own(rank->port, mine);
    }
    seen.in_cq_data += rank_counter(rank->port, "signals_in_cq_data");
    seen.following += rank_counter(rank->port, "signals_following");
    seen.failovers += rank_counter(rank->port, "failovers");
    faults_close(rank->rank);
    /* pp_close has freed what came from pp_alloc. */
    for (int round = 0; round < ROUNDS; round++) {
        struct owner *mine = &run.owners[round][rank->rank];
        mine->is_exposed &= mine->memory == &mine->own;
        check_ledger(mine, false);
    }
    check_closed(rank->rank);
}

static const char *run_seed(void)
{
    memset(&run, 0, sizeof run);
    run.size = 1 + (int)world_random(MAX_RANKS);
    faults_begin(&run.network, run.size);
    for (int i = 0; i < run.size; i++) {
        /* The log is off, because each refused bare signal would be logged. */
        const char *settings = world_chance(500) ? "log=off" : "log=off credit_window=4K";
        run.ranks[i] = (struct rank){faults_open(i, settings), .rank = i};
        world_spawn(run_rank, &run.ranks[i]);
    }
    const char *failure = world_run();
    seen.late_writes += run.network.late_writes;
    return failure;
}

static void check_coverage(void)
{
    assert_true(seen.in_cq_data > 0 && seen.following > 0 && seen.refusals > 0);
    assert_true(seen.failovers > 0 && seen.late_writes > 0 && seen.frees > 0 && seen.reports > 0);
    faults_check_coverage();
    shm_check_coverage(SHM_ACCESSES | 1 << SHM_SLOT_SEND | 1 << SHM_DEATH_IN_COPY |
                       1 << SHM_CLOSE_WAIT);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
