/* Single faults at chosen moments, between two ranks that are stepped by hand. */

#include "base/long_copy.h"
#include "base/units.h"
#include "core/engine/life_cycle.h"
#include "core/engine/receive.h"
#include "core/state/peer.h"
#include "core/state/threads/lock.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"
#include "tests/test.h"

enum { LARGE = 100 * PPI_KIB, MAX_STEPS = 100000 };

static struct job {
    struct network network;
    pp_port *ports[2];
    pp_action action;
    int handled, dones;
    pp_status done_status;
    uint8_t payload[LARGE];
} job;

static void on_parcel(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)user;
    job.handled++;
    for (size_t i = 0; i < parcel->chunk_count; i++)
        world_check(memcmp(parcel->chunks[i].data, job.payload, LARGE) == 0);
}

static void on_done(pp_port *port, pp_status status, void *user)
{
    (void)port, (void)user;
    job.dones++;
    job.done_status = status;
}

static void step(int rank)
{
    job.ports[rank]->changes_due = true;
    pp_progress(job.ports[rank]);
    world_spend(10 * PPI_MICROSECOND);
}

static void settle(void)
{
    for (int i = 0; i < 2000; i++)
        step(i % 2);
}

#define run_until(condition)                     \
    for (int steps = 0; !(condition); steps++) { \
        world_check(steps < MAX_STEPS);          \
        step(steps % 2);                         \
    }

static void cut_all_rails(void)
{
    for (int index = 0; index < job.ports[0]->job->rail_count; index++)
        network_cut_rail(&job.network, 0, 0, index);
}

static void post_large(void)
{
    world_ok(pp_post(job.ports[0], 1, job.action, NULL, 0, &(pp_chunk){job.payload, LARGE}, 1,
                     (pp_done){on_done, NULL}));
}

static void start(void *port)
{
    int rank = port == job.ports[1];
    world_ok(pp_register(port, "action", on_parcel, NULL, &job.action));
    rank_start(port, rank, 2);
    while (pp_rank(job.ports[!rank]) < 0)
        pp_wait(port, 1);
}

static void run_world(void)
{
    const char *failure = world_run();
    if (failure)
        fail_msg("%s", failure);
}

static void call(void *timeline)
{
    settle();
    (*(void (**)(void))timeline)();
}

static void drop(void *port)
{
    struct ppi_job *dropped = ((pp_port *)port)->job;
    ppi_job_cut_off(dropped);
    ppi_job_free(dropped);
}

static void play(void (*timeline)(void))
{
    world_begin(1);
    job = (struct job){.network.tag_bits = 64};
    for (size_t i = 0; i < LARGE; i++)
        job.payload[i] = (uint8_t)world_random(256);
    for (int rank = 0; rank < 2; rank++) {
        job.ports[rank] = rank_open(&job.network, rank, "");
        world_spawn(start, job.ports[rank]);
    }
    run_world();
    world_spawn(call, &timeline);
    run_world();
    for (int rank = 0; rank < 2; rank++)
        if (job.ports[rank])
            world_spawn(drop, job.ports[rank]);
    run_world();
}

#define TIMELINE(name)                 \
    static void name##_timeline(void); \
    static void name(void **state)     \
    {                                  \
        (void)state;                   \
        play(name##_timeline);         \
    }                                  \
    static void name##_timeline(void)

TIMELINE(a_parcel_is_handled_once_when_its_ack_is_lost)
{
    world_ok(pp_send(job.ports[0], 1, job.action, "hello", 5));
    run_until(job.handled == 1);
    cut_all_rails();
    settle();
    world_check(job.network.frames_retransmitted > 0);
    world_check(job.handled == 1);
}

TIMELINE(a_parcel_that_is_lost_with_its_link_is_sent_again)
{
    world_ok(pp_send(job.ports[0], 1, job.action, "hello", 5));
    cut_all_rails();
    settle();
    world_check(job.handled == 1);
    world_check(rank_counter(job.ports[0], "failovers") > 0);
}

TIMELINE(a_rendezvous_that_is_cut_halfway_moves_only_the_rest_again)
{
    job.network.max_delay = 100 * PPI_MICROSECOND;
    post_large();
    run_until(rank_counter(job.ports[1], "rma_bytes") > 0);
    world_check(job.handled == 0);
    network_cut_rail(&job.network, 0, 0, 0);
    run_until(job.dones > 0);
    settle();
    world_check(rank_counter(job.ports[1], "rma_bytes") == LARGE);
    world_check(job.handled == 1 && job.dones == 1 && job.done_status == PP_OK);
}

TIMELINE(a_post_to_a_rank_that_ends_is_done_once_with_an_error)
{
    post_large();
    drop(job.ports[1]);
    job.ports[1] = NULL;
    while (job.dones == 0)
        world_ok(pp_wait(job.ports[0], -1));
    world_check(job.dones == 1 && job.done_status == PP_ERR_PEER_LOST);
    world_check(pp_send(job.ports[0], 1, job.action, NULL, 0) == PP_ERR_PEER_LOST);
    world_check(strstr(pp_last_error(), "rank 1"));
    world_check(pp_barrier(job.ports[0]) == PP_ERR_PEER_LOST);
}

TIMELINE(a_rank_that_computes_for_long_and_then_connects_too_is_not_lost)
{
    pp_port *lanes[] = {pp_lane(job.ports[0], 1), pp_lane(job.ports[1], 1)};
    world_ok(pp_post(lanes[1], 0, job.action, NULL, 0, NULL, 0, (pp_done){0}));
    world_check(pp_wait(lanes[1], 60 * 1000) == PP_ERR_TIMEOUT);

    /* Rank 0's connection request wins, and arrives after its refusal of rank 1's request. */
    job.network.max_delay = 10 * PPI_MILLISECOND;
    world_ok(pp_post(lanes[0], 1, job.action, NULL, 0, NULL, 0, (pp_done){0}));
    job.network.max_delay = 0;
    for (int steps = 0; job.handled < 2; steps++) {
        world_check(steps < MAX_STEPS);
        pp_progress(lanes[steps % 2]);
        world_spend(10 * PPI_MICROSECOND);
    }
}

static void on_signal(pp_port *port, int source, uint64_t value, void *user)
{
    (void)port, (void)source, (void)value, (void)user;
    job.handled++;
}

TIMELINE(many_revocations_share_frames_and_close_no_link_of_a_slow_rank)
{
    enum { COUNT = 5000 };
    static pp_remote remotes[COUNT];
    for (int i = 0; i < COUNT; i++) {
        world_ok(
            pp_expose(job.ports[0], job.payload, LARGE, PP_WRITE, on_signal, NULL, &remotes[i]));
        world_ok(pp_put_signal(job.ports[1], &remotes[i], 0, job.payload, 5000, 0, (pp_done){0}));
        if (i % 100 == 99)
            run_until(job.handled > i);
    }
    settle();
    const uint64_t packets = job.network.packets, began = world_now();
    for (int i = 0; i < COUNT; i++)
        world_ok(pp_revoke(job.ports[0], &remotes[i], (pp_done){on_done, NULL}));
    /* All accesses start at once, and their answers take longer than the timeout for a silent
     * rank. */
    while (job.dones < COUNT) {
        for (int i = 0; i < 200; i++)
            step(0);
        world_spend(120 * PPI_MILLISECOND);
        step(1);
    }
    world_check(world_now() - began > 300 * PPI_MILLISECOND);
    world_check(job.network.packets - packets < COUNT / 10);
    world_check(rank_counter(job.ports[0], "failovers") == 0);
}

TIMELINE(a_short_put_passes_a_long_one_that_is_copied_in_slices)
{
    enum { SIZE = 8 * PPI_COPY_SLICE };
    static uint8_t from[SIZE], to[SIZE];
    pp_port *port = job.ports[0];
    pp_remote remote;
    memset(from, 1, SIZE);
    world_ok(pp_expose(port, to, SIZE, PP_WRITE, NULL, NULL, &remote));
    world_ok(pp_put(port, &remote, 0, from, SIZE, (pp_done){on_done, NULL}));
    world_ok(pp_put(port, &remote, 0, from, LARGE, (pp_done){on_done, NULL}));
    for (uint64_t copied = LARGE; job.dones < 2; step(0)) {
        world_check(rank_counter(port, "copied_bytes") <= (copied += PPI_COPY_SLICE));
        world_check(job.dones == 1 || !to[SIZE / 2]);
    }
    world_check(memcmp(from, to, SIZE) == 0 && job.done_status == PP_OK);
}

static void move_large(void)
{
    const int dones = job.dones;
    post_large();
    run_until(job.dones > dones);
}

TIMELINE(a_rail_gets_a_link_only_for_bulk_data_and_is_seldom_polled_once_that_is_over)
{
    struct ppi_rail *const *rails = job.ports[0]->rails;
    world_check(rank_counter(job.ports[0], "links") == 1 && rails[1]->empty_polls == 0);
    move_large();
    world_check(rank_counter(job.ports[0], "rma_bytes:sim1") > 0);
    settle();
    rails[0]->empty_polls = rails[1]->empty_polls = 0;
    for (int i = 0; i < 50000; i++)
        pp_progress(job.ports[0]);
    world_check(rails[1]->empty_polls > 0 && rails[1]->empty_polls < rails[0]->empty_polls / 6);
}

TIMELINE(a_rail_that_was_cut_is_used_again)
{
    move_large();
    network_cut_rail(&job.network, 0, 0, 1);
    settle();
    const uint64_t before = rank_counter(job.ports[0], "rma_bytes:sim1");
    move_large();
    move_large();
    world_check(rank_counter(job.ports[0], "rma_bytes:sim1") > before);
    world_check(rank_counter(job.ports[0], "failovers") == 1);
}

TIMELINE(a_search_passes_a_dead_rail_by_and_makes_one_link)
{
    job.network.dead_rails = 1U << 0;
    pp_port *lanes[] = {pp_lane(job.ports[0], 1), pp_lane(job.ports[1], 1)};
    const uint64_t start = world_now();
    world_ok(pp_post(lanes[0], 1, job.action, NULL, 0, NULL, 0, (pp_done){0}));
    for (int steps = 0; job.handled == 0; steps++) {
        pp_progress(lanes[steps % 2]);
        world_spend(10 * PPI_MICROSECOND);
        world_check(world_now() - start < 50 * PPI_MILLISECOND);
    }
    world_check(rank_counter(job.ports[0], "links") == 2);
    world_check(lanes[0]->proven_rail == lanes[0]->rails[1]);
}

struct bad_frame {
    enum ppi_frame_kind kind;
    size_t size;
    union {
        struct {
            struct ppi_record record;
            struct ppi_announcement announced;
            struct ppi_chunk_entry entry;
        };
        struct ppi_control control;
    };
};

/* The number of the one action that is registered. */
enum { ACTION = PPI_OWN_ACTIONS };
enum { ANNOUNCING = sizeof(struct ppi_record) + sizeof(struct ppi_announcement) };

static const struct bad_frame *bad_frame;

static void receive_bad_frame(void)
{
    struct ppi_peer *peer = job.ports[1]->peers[0];
    struct {
        struct ppi_header header;
        uint8_t rest[sizeof *bad_frame];
    } frame = {
        .header = {(uint32_t)bad_frame->kind << PPI_RANK_BITS, peer->credits.expected, 0, 0}};
    memcpy(frame.rest, &bad_frame->record, bad_frame->size);
    ppi_lock(job.ports[1]);
    ppi_receive(job.ports[1], &frame, sizeof frame.header + bad_frame->size, 0);
    ppi_unlock(job.ports[1]);
    world_check(job.handled == 0);
    world_check(pp_send(job.ports[1], 0, job.action, NULL, 0) == PP_ERR_PROVIDER);
    world_check(strstr(pp_last_error(), "malformed"));
}

static void a_malformed_frame_reaches_no_handler_and_ends_the_link(void **state)
{
    (void)state;
    static const struct bad_frame frames[] = {
        {.kind = 9},
        {PPI_FRAME_PIECE, 8, .record = {0}},
        {PPI_FRAME_PARCELS, 4, .record = {ACTION, 0, 1}},
        {PPI_FRAME_PARCELS, 16, .record = {ACTION + 1, 8, 1}},
        {PPI_FRAME_PARCELS, 16, .record = {ACTION, 9, 1}},
        {PPI_FRAME_PARCELS, 16, .record = {ACTION, 8, 2}},
        {PPI_FRAME_PARCELS, 16, .record = {ACTION, 0, 60000}},
        {PPI_FRAME_PARCELS, 16, .record = {ACTION, 0, 0}},
        {PPI_FRAME_PARCELS, ANNOUNCING, .record = {ACTION, 0, 0},
         .announced = {.body_size = 9, .packed_size = 8}},
        {PPI_FRAME_PARCELS, ANNOUNCING, .record = {ACTION, 0, 0}, .announced = {.chunk_count = 1}},
        {PPI_FRAME_PARCELS, ANNOUNCING, .record = {ACTION, 0, 0},
         .announced = {.packed_address = 8}},
        {PPI_FRAME_PARCELS, ANNOUNCING + sizeof(struct ppi_chunk_entry), .record = {ACTION, 0, 0},
         .announced = {.packed_size = 16, .chunk_count = 1}, .entry = {.size = UINT64_MAX}},
        {PPI_FRAME_CONTROL, 8, .control = {.kind = PPI_CONTROL_GOODBYE}},
        {PPI_FRAME_CONTROL, 56, .control = {.kind = 99}},
        {PPI_FRAME_CONTROL, 56, .control = {.kind = PPI_CONTROL_GRANT, .offer = 77, .size = 8}},
        {PPI_FRAME_CONTROL, 56, .control = {.kind = PPI_CONTROL_FINISH, .offer = 77}},
        {PPI_FRAME_CONTROL, 56, .control = {.kind = PPI_CONTROL_CLOSED, .route = 77}},
    };
    for (bad_frame = frames; bad_frame < frames + sizeof frames / sizeof *frames; bad_frame++)
        play(receive_bad_frame);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_parcel_is_handled_once_when_its_ack_is_lost),
        cmocka_unit_test(a_parcel_that_is_lost_with_its_link_is_sent_again),
        cmocka_unit_test(a_rendezvous_that_is_cut_halfway_moves_only_the_rest_again),
        cmocka_unit_test(a_post_to_a_rank_that_ends_is_done_once_with_an_error),
        cmocka_unit_test(a_rank_that_computes_for_long_and_then_connects_too_is_not_lost),
        cmocka_unit_test(
            a_rail_gets_a_link_only_for_bulk_data_and_is_seldom_polled_once_that_is_over),
        cmocka_unit_test(many_revocations_share_frames_and_close_no_link_of_a_slow_rank),
        cmocka_unit_test(a_short_put_passes_a_long_one_that_is_copied_in_slices),
        cmocka_unit_test(a_rail_that_was_cut_is_used_again),
        cmocka_unit_test(a_search_passes_a_dead_rail_by_and_makes_one_link),
        cmocka_unit_test(a_malformed_frame_reaches_no_handler_and_ends_the_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
