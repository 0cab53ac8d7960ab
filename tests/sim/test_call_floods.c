/* Ranks flood each other with calls, and some replies must pass parcels that wait for them. No call
 * may fail or be left waiting, and the replies that wait for a caller stay within a bound. */
#include "base/units.h"
#include "tests/sim/heap.h"
#include "tests/sim/rank.h"
#include "tests/sim/seeds.h"
#include "tests/sim/shm.h"
#include "tests/sim/world.h"

enum { MOST_RANKS = 4, BACKLOG = 512 * PPI_KIB, LARGEST = 40 * PPI_KIB, MOST_WINDOW = 8 };
enum { MOST_CALLS = 600 };
/* What throttling allows, and then what may be on its way: a reply, and both windows. */
enum { BOUND = BACKLOG / 4 + 2 * LARGEST + 4 * MOST_WINDOW * PPI_FRAME_SIZE };

struct party {
    struct account account;
    pp_port *port;
    pp_action fetch, fetch_unordered, plug[2];
    int server; /* Of its calls, or -1. */
    bool keeps_order, plugs;
    uint64_t calls, answered;
    uint64_t waiting; /* Bytes of replies that were given to it, and that it has not seen. */
    bool is_through;  /* It has its replies, and is past a barrier. */
};

static struct {
    struct network network;
    int size;
    struct party parties[MOST_RANKS];
    uint64_t plugs_sent, plugs_handled;
} run;

struct request {
    uint64_t number, reply_size;
};

static const uint8_t payload[LARGEST];
static uint64_t mutual_floods, floods_behind_plugs;

static void serve(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)user;
    const struct request *request = parcel->data;
    struct party *caller = &run.parties[parcel->source];
    caller->waiting += request->reply_size;
    if (caller->waiting > BOUND)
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
    struct party *party = user;
    world_ok(reply->status);
    world_check(!party->keeps_order || *(const uint64_t *)reply->data == party->answered);
    party->answered++;
    party->waiting -= reply->chunk_count ? reply->chunks[0].size : 0;
}

static pp_status place_plug(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks,
                            void **context, void *user)
{
    (void)port, (void)parcel, (void)context;
    static uint8_t place[LARGEST];
    chunks[0].data = place;
    return ((const struct party *)user)->is_through ? PP_OK : PP_AGAIN;
}

static void on_plug(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)user;
    world_ok(parcel->status);
    run.plugs_handled++;
}

static size_t any_size(void)
{
    return world_random(world_chance(500) ? LARGEST : 1U << world_random(13));
}

static void flood(struct party *party)
{
    const unsigned small = 400 * (unsigned)world_random(3), chunked = world_chance(500) ? 0 : 300;
    for (uint64_t i = 0; i < party->calls; i++) {
        const struct request request = {i, world_chance(small) ? 0 : any_size()};
        const pp_action action =
            party->keeps_order || world_chance(500) ? party->fetch : party->fetch_unordered;
        const pp_chunk chunk = {payload, any_size()};
        const size_t chunk_count = world_chance(chunked);
        pp_status status;
        while ((status = pp_post_call(party->port, party->server, action, &request, sizeof request,
                                      &chunk, chunk_count, (pp_done){0}, -1, on_reply, party,
                                      NULL)) == PP_AGAIN)
            world_ok(rank_wait(party->port));
        world_ok(status);
        if (world_chance(3))
            world_sleep(world_random(100 * PPI_MILLISECOND));
    }
}

/* These follow the rank's own calls, which would else wait behind them for good. */
static void plug_callers(struct party *party)
{
    const pp_action action = party->plug[world_random(2)];
    for (int to = 0; to < run.size; to++) {
        if (run.parties[to].server != pp_rank(party->port))
            continue;
        while (pp_post(party->port, to, action, NULL, 0, &(pp_chunk){payload, 1 + any_size() / 2},
                       1, (pp_done){0}) == PP_OK)
            run.plugs_sent++;
        floods_behind_plugs++;
    }
}

static void register_actions(struct party *party)
{
    pp_port *port = party->port;
    world_ok(pp_register(port, "fetch", serve, party, &party->fetch));
    world_ok(pp_register(port, "fetch unordered", serve, party, &party->fetch_unordered));
    world_ok(pp_register(port, "plug", on_plug, party, &party->plug[0]));
    world_ok(pp_register(port, "plug unordered", on_plug, party, &party->plug[1]));
    world_ok(pp_set_unordered(port, party->fetch_unordered));
    world_ok(pp_set_unordered(port, party->plug[1]));
    for (int i = 0; i < 2; i++)
        world_ok(pp_set_placer(port, party->plug[i], place_plug));
}

static void run_rank(void *argument)
{
    struct party *party = argument;
    const int rank = (int)(party - run.parties);
    register_actions(party);
    rank_start(party->port, rank, run.size);
    if (world_chance(500))
        rank_start_background(party->port);
    flood(party);
    if (party->plugs)
        plug_callers(party);
    while (party->answered < party->calls)
        world_ok(rank_wait(party->port));
    world_ok(pp_barrier(party->port));
    party->is_through = true;
    world_ok(pp_quiesce(party->port));
    world_check(run.plugs_handled == run.plugs_sent);
    rank_close(party->port);
    world_check(party->account.bytes == 0);
}

static const char *run_seed(void)
{
    memset(&run, 0, sizeof run);
    run.size = 2 + (int)world_random(MOST_RANKS - 1);
    network_shape_at_random(&run.network, run.size);
    for (int i = 0; i < run.size; i++) {
        struct party *party = &run.parties[i];
        party->server = world_chance(200) ? -1 : (int)world_random((uint64_t)run.size);
        party->calls = party->server < 0 ? 0 : world_random(MOST_CALLS);
        party->keeps_order = world_chance(500);
        party->plugs = world_chance(400);
        mutual_floods +=
            party->server >= 0 && party->server < i && run.parties[party->server].server == i;

        char settings[100];
        snprintf(settings, sizeof settings, "credit_window=%dK receive_budget=%dK max_backlog=%d",
                 4 * (1 + (int)world_random(MOST_WINDOW)), 4 << world_random(7), BACKLOG);
        heap_charge(&party->account);
        party->port = rank_open(&run.network, i, settings);
        world_spawn(run_rank, party);
    }
    return world_run();
}

static void check_coverage(void)
{
    assert_true(mutual_floods > 0 && floods_behind_plugs > 0);
    shm_check_coverage(SHM_FRAMES | SHM_RENDEZVOUS);
}

int main(int argc, char **argv)
{
    return seeds_main(argc, argv, run_seed, check_coverage);
}
