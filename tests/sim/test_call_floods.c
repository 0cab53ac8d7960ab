/* Ranks flood each other with calls, and some replies must overtake deferred parcels that wait for
 * those replies. No call may fail or hang, and the replies queued for a caller must stay within a
 * bound. */
#include "base/units.h"
#include "tests/sim/heap.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/shm.h"
#include "tests/sim/world.h"

enum { MAX_RANKS = 4, BACKLOG = 512 * PPI_KIB, LARGEST = 40 * PPI_KIB, MAX_WINDOW = 8 };
enum { MAX_CALLS = 600 };
/* What throttling allows, plus what may be in flight: a reply, and both windows. */
enum { BOUND = BACKLOG / 4 + 2 * LARGEST + 4 * MAX_WINDOW * PPI_FRAME_SIZE };

struct worker {
    struct account account;
    pp_port *port;
    pp_action fetch, fetch_unordered, blocker[2];
    int server; /* The target of this rank's calls, or -1. */
    bool keeps_order, sends_blockers;
    uint64_t calls, answered;
    /* A lane's receive budget, in which replies that it has fetched wait for their turn. */
    uint64_t budget;
    uint64_t waiting; /* The bytes of the replies to this rank that it has not yet received. */
    bool is_finished; /* The rank has all its replies, and has passed a barrier. */
};

static struct {
    struct network network;
    int size;
    struct worker workers[MAX_RANKS];
    uint64_t blockers_sent, blockers_handled;
} run;

struct request {
    uint64_t number, reply_size;
};

static const uint8_t payload[LARGEST];
static uint64_t mutual_floods, floods_behind_blockers;

static void serve(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)user;
    const struct request *request = parcel->data;
    struct worker *caller = &run.workers[parcel->source];
    caller->waiting += request->reply_size;
    if (caller->waiting > BOUND + caller->budget)
        world_fail("%zu bytes of replies wait for rank %d", (size_t)caller->waiting,
                   parcel->source);
    pp_port *lane = pp_lane(port, !caller->keeps_order && world_chance(300));
    if (request->reply_size > 0)
        world_ok(pp_post_reply(lane, parcel, &request->number, sizeof request->number,
                               &(pp_chunk){payload, request->reply_size}, 1, (pp_done){0}));
    else
        world_ok(pp_reply(lane, parcel, &request->number, sizeof request->number));
}

static void on_reply(pp_port *port, const pp_parcel *reply, void *user)
{
    (void)port;
    struct worker *worker = user;
    world_ok(reply->status);
    world_check(!worker->keeps_order || *(const uint64_t *)reply->data == worker->answered);
    worker->answered++;
    worker->waiting -= reply->chunk_count ? reply->chunks[0].size : 0;
}

static pp_status place_blocker(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user)
{
    (void)port, (void)parcel, (void)context;
    static uint8_t place[LARGEST];
    chunks[0].data = place;
    return ((const struct worker *)user)->is_finished ? PP_OK : PP_AGAIN;
}

static void on_blocker(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)user;
    world_ok(parcel->status);
    run.blockers_handled++;
}

static size_t any_size(void)
{
    return world_random(world_chance(500) ? LARGEST : 1U << world_random(13));
}

static void flood(struct worker *worker)
{
    const unsigned small = 400 * (unsigned)world_random(3), chunked = world_chance(500) ? 0 : 300;
    for (uint64_t i = 0; i < worker->calls; i++) {
        const struct request request = {i, world_chance(small) ? 0 : any_size()};
        const pp_action action =
            worker->keeps_order || world_chance(500) ? worker->fetch : worker->fetch_unordered;
        const pp_chunk chunk = {payload, any_size()};
        const size_t chunk_count = world_chance(chunked);
        pp_status status;
        while ((status = pp_post_call(worker->port, worker->server, action, &request,
                                      sizeof request, &chunk, chunk_count, (pp_done){0}, -1,
                                      on_reply, worker, NULL)) == PP_AGAIN)
            world_ok(rank_wait(worker->port));
        world_ok(status);
        if (world_chance(3))
            world_sleep(world_random(100 * PPI_MILLISECOND));
    }
}

/* Blockers are parcels that a placer defers. They follow the rank's own calls, which would
 * otherwise wait behind them for ever. */
static void block_callers(struct worker *worker)
{
    const pp_action action = worker->blocker[world_random(2)];
    for (int to = 0; to < run.size; to++) {
        if (run.workers[to].server != pp_rank(worker->port))
            continue;
        while (pp_post(worker->port, to, action, NULL, 0, &(pp_chunk){payload, 1 + any_size() / 2},
                       1, (pp_done){0}) == PP_OK)
            run.blockers_sent++;
        floods_behind_blockers++;
    }
}

static void register_actions(struct worker *worker)
{
    pp_port *port = worker->port;
    world_ok(pp_register(port, "fetch", serve, worker, &worker->fetch));
    world_ok(pp_register(port, "fetch unordered", serve, worker, &worker->fetch_unordered));
    world_ok(pp_register(port, "blocker", on_blocker, worker, &worker->blocker[0]));
    world_ok(pp_register(port, "blocker unordered", on_blocker, worker, &worker->blocker[1]));
    world_ok(pp_set_unordered(port, worker->fetch_unordered));
    world_ok(pp_set_unordered(port, worker->blocker[1]));
    for (int i = 0; i < 2; i++)
        world_ok(pp_set_placer(port, worker->blocker[i], place_blocker));
}

static void run_rank(void *argument)
{
    struct worker *worker = argument;
    const int rank = (int)(worker - run.workers);
    register_actions(worker);
    rank_start(worker->port, rank, run.size);
    if (world_chance(500))
        rank_start_background(worker->port);
    flood(worker);
    if (worker->sends_blockers)
        block_callers(worker);
    while (worker->answered < worker->calls)
        world_ok(rank_wait(worker->port));
    world_ok(pp_barrier(worker->port));
    worker->is_finished = true;
    world_ok(pp_quiesce(worker->port));
    world_check(run.blockers_handled == run.blockers_sent);
    rank_close(worker->port);
    world_check(worker->account.bytes == 0);
}

static const char *run_seed(void)
{
    memset(&run, 0, sizeof run);
    run.size = 2 + (int)world_random(MAX_RANKS - 1);
    network_shape_at_random(&run.network, run.size);
    for (int i = 0; i < run.size; i++) {
        struct worker *worker = &run.workers[i];
        worker->server = world_chance(200) ? -1 : (int)world_random((uint64_t)run.size);
        worker->calls = worker->server < 0 ? 0 : world_random(MAX_CALLS);
        worker->keeps_order = world_chance(500);
        worker->sends_blockers = world_chance(400);
        mutual_floods +=
            worker->server >= 0 && worker->server < i && run.workers[worker->server].server == i;

        worker->budget = (uint64_t)(2 * PPI_KIB) << world_random(7);
        char settings[100];
        snprintf(settings, sizeof settings, "credit_window=%dK receive_budget=%d max_backlog=%d",
                 4 * (1 + (int)world_random(MAX_WINDOW)), (int)worker->budget * SIM_LANES, BACKLOG);
        heap_charge(&worker->account);
        worker->port = rank_open(&run.network, i, settings);
        world_spawn(run_rank, worker);
    }
    return world_run();
}

static void check_coverage(void)
{
    assert_true(mutual_floods > 0 && floods_behind_blockers > 0);
    shm_check_coverage(SHM_FRAMES | SHM_RENDEZVOUS);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
