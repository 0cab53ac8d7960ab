/* Collectives with bad arguments, ranks that disagree, ranks that lag, and ranks that end. */
#include <sys/mman.h>
#include <unistd.h>

#include "harness/harness.h"

enum kind { BARRIER, QUIESCE, BROADCAST, ALLGATHER, ALLREDUCE };

struct call {
    enum kind kind;
    size_t size; /* In bytes. */
    int root;
    pp_type type;
    pp_reduce_op op;
};

/* The memory ends at a page that no one may touch, and afterwards all of it is such. So an overrun
 * is a crash, and so is a transfer that outlives the call. */
static pp_status make(struct call call)
{
    const size_t size = call.size * (call.kind == ALLGATHER ? (size_t)ranks : 1);
    const size_t pages = (size + 4 * KIB - 1) / (4 * KIB) * (4 * KIB);
    uint8_t *mapping = mmap(NULL, pages + 4 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(mapping, pages, PROT_READ | PROT_WRITE), 0);
    uint8_t *data = mapping + pages - size;
    pp_status status = call.kind == BARRIER     ? pp_barrier(port)
                       : call.kind == QUIESCE   ? pp_quiesce(port)
                       : call.kind == BROADCAST ? pp_broadcast(port, call.root, data, size)
                       : call.kind == ALLGATHER
                           ? pp_allgather(port, data, data, call.size)
                           : pp_allreduce(port, data, size / 8, call.type, call.op);
    assert_int_equal(mprotect(mapping, pages, PROT_NONE), 0);
    return status;
}

static void check_that_collectives_work(void)
{
    int64_t sum = rank;
    ok(pp_allreduce(port, &sum, 1, PP_INT64, PP_SUM));
    assert_int_equal(sum, ranks * last / 2);
}

/* ---- Bad calls ---- */

TEST(bad_arguments_are_refused_and_begin_nothing, .ranks = UP_TO(2))
{
    uint64_t data[2] = {0};
    fails(PP_ERR_STATE, "pp_start", pp_broadcast(port, 0, data, 8));
    fails(PP_ERR_STATE, "pp_start", pp_allgather(port, data, data, 8));
    fails(PP_ERR_STATE, "pp_start", pp_allreduce(port, data, 1, PP_INT64, PP_SUM));
    start();
    if (rank == 0) {
        fails(PP_ERR_ARGUMENT, "port is NULL", pp_broadcast(NULL, 0, data, 8));
        fails(PP_ERR_ARGUMENT, "port is NULL", pp_allgather(NULL, data, data, 8));
        fails(PP_ERR_ARGUMENT, "port is NULL", pp_allreduce(NULL, data, 1, PP_INT64, PP_SUM));
        fails(PP_ERR_ARGUMENT, "no rank -1", pp_broadcast(port, -1, data, 8));
        fails(PP_ERR_ARGUMENT, "to be the root", pp_broadcast(port, ranks, data, 0));
        fails(PP_ERR_ARGUMENT, "data is NULL", pp_broadcast(port, 0, NULL, 1));
        fails(PP_ERR_ARGUMENT, "mine is NULL", pp_allgather(port, NULL, data, 1));
        fails(PP_ERR_ARGUMENT, "everyones is NULL", pp_allgather(port, data, NULL, 1));
        fails(PP_ERR_ARGUMENT, "values is NULL", pp_allreduce(port, NULL, 1, PP_INT64, PP_SUM));
        fails(PP_ERR_ARGUMENT, "no memory is as large", pp_broadcast(port, 0, data, SIZE_MAX));
        fails(PP_ERR_ARGUMENT, "no memory is as large",
              pp_allgather(port, data, data, (size_t)PTRDIFF_MAX / (size_t)ranks + 1));
        fails(PP_ERR_ARGUMENT, "no memory is as large",
              pp_allreduce(port, data, SIZE_MAX / 8 + 2, PP_INT64, PP_SUM));
        fails(PP_ERR_ARGUMENT, "no type 10", pp_allreduce(port, data, 1, (pp_type)10, PP_SUM));
        fails(PP_ERR_ARGUMENT, "no op -1", pp_allreduce(port, data, 0, PP_INT64, (pp_reduce_op)-1));
    }
    check_that_collectives_work();
}

HANDLER(try_collectives)
{
    for (enum kind kind = BROADCAST; kind <= ALLREDUCE; kind++)
        fails(PP_ERR_STATE, "callback", make((struct call){kind, .size = 8}));
}

TEST(callback_cannot_call_a_collective, .ranks = UP_TO(2))
{
    traffic->then = try_collectives;
    start();
    send_numbered(port, last - rank, 8);
    check_that_collectives_work();
    await(traffic->handled == 1);
}

THREAD(enter_barrier)
{
    ok(pp_barrier(port));
    return NULL;
}

TEST(lane_takes_one_collective_at_a_time, .ranks = 2, .settings = "threads=multi")
{
    start();
    if (rank == 0) {
        const uint64_t letters = counter("letters_sent");
        pthread_t other = spawn(enter_barrier, NULL);
        poll_until(counter("letters_sent") > letters);
        fails(PP_ERR_STATE, "another thread", make((struct call){BROADCAST, .size = 8}));
        meet();
        join(other);
    } else {
        meet();
        ok(pp_barrier(port));
    }
    check_that_collectives_work();
}

THREAD(enter_quiescence)
{
    ok(pp_quiesce(port));
    return NULL;
}

HANDLER(note_entry)
{
    shared[0] = 1;
}

/* It waits for a transfer that rank 1 has yet to fetch, and so has not begun to sum. */
TEST(quiescence_is_one_collective_from_start_to_end, .ranks = 2, .settings = "threads=multi")
{
    const pp_action entered = action_named("entered", note_entry);
    start_linked();
    if (rank == 0) {
        post_chunk(port, 1, size_by_path[2]);
        ok(pp_send(port, 0, entered, NULL, 0));
        pthread_t other = spawn(enter_quiescence, NULL);
        while (HERE("wait for the other thread"), !shared[0])
            pause_ms(1);
        fails(PP_ERR_STATE, "another thread", pp_quiesce(port));
        fails(PP_ERR_STATE, "another thread", pp_barrier(port));
        meet();
        join(other);
    } else {
        meet();
        ok(pp_quiesce(port));
    }
    check_that_collectives_work();
}

/* ---- Ranks that disagree ---- */

static void disagree(void)
{
    static const struct {
        struct call usual, odd;
        const char *words;
    } cases[] = {
        {{BARRIER, .size = 0}, {BROADCAST, .size = 0}, "called pp_barrier"},
        {{ALLREDUCE, 16, .type = PP_UINT64}, {QUIESCE, .size = 0}, "called pp_quiesce"},
        {{ALLGATHER, .size = MIB}, {ALLREDUCE, .size = MIB}, "pp_allgather with size 1048576"},
        {{BROADCAST, 8, .root = 0}, {BROADCAST, 8, .root = 1}, "root 1 and size 8"},
        {{BROADCAST, MIB, .root = 1}, {BROADCAST, MIB, .root = 0}, "root 0 and size 1048576"},
        {{BROADCAST, .size = 9}, {BROADCAST, .size = 8}, "size 9"},
        {{BROADCAST, .size = MIB}, {BROADCAST, .size = 0}, "size 0"},
        {{ALLGATHER, .size = 5000}, {ALLGATHER, .size = 1}, "size 5000"},
        {{ALLGATHER, .size = 8}, {ALLGATHER, .size = MIB}, "size 8"},
        {{ALLREDUCE, .size = MIB}, {ALLREDUCE, .size = MIB - 8}, "count 131071"},
        {{ALLREDUCE, 8, .type = PP_DOUBLE}, {ALLREDUCE, 8, .type = PP_INT64}, "PP_DOUBLE"},
        {{ALLREDUCE, 8, .op = PP_MIN}, {ALLREDUCE, 8, .op = PP_MAX}, "PP_INT64 and PP_MAX"},
    };
    start();
    for (int odd_rank = 0; odd_rank < ranks; odd_rank += is_scaled ? 3 : 1)
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            const bool is_same_kind = cases[i].usual.kind == cases[i].odd.kind;
            fails(is_same_kind ? PP_ERR_ARGUMENT : PP_ERR_STATE, cases[i].words,
                  make(rank == odd_rank ? cases[i].odd : cases[i].usual));
            check_that_collectives_work();
        }
}

TEST(both_of_two_ranks_that_disagree_are_told_how, .ranks = 2)
{
    disagree();
}

TEST(all_ranks_are_told_of_one_that_disagrees, .ranks = 6)
{
    disagree();
}

/* Outside the library, so a survivor that had left another waiting would hang here. */
static void meet_survivors(void)
{
    shared[0]++;
    while (HERE("meet the survivors"), shared[0] < last)
        pause_ms(1);
}

TEST(rank_that_closes_early_fails_the_collectives_of_the_others, .ranks = 7)
{
    start();
    if (rank == 3) {
        fails(PP_ERR_STATE, "pp_broadcast", pp_close(port));
    } else {
        fails(PP_ERR_STATE, "pp_close", make((struct call){BROADCAST, .size = MIB}));
        fails(PP_ERR_PEER_LOST, "rank 3", make((struct call){ALLREDUCE, .size = MIB}));
        meet_survivors(); /* Or a slow rank may blame one that has closed since. */
        fails(PP_ERR_PEER_LOST, "rank 3", pp_close(port));
    }
    port = NULL;
}

/* ---- Ranks that lag ---- */

TEST(fast_root_waits_for_a_slow_rank, .ranks = 4)
{
    start();
    for (int i = 0; rank == last && i < 20; i++) {
        pp_wait(port, 1);
        assert_int_equal(shared[0], 0);
    }
    for (int i = 0; i < 100; i++) {
        ok(make((struct call){BROADCAST, .size = 8}));
        shared[0]++;
    }
}

static pp_action pump, filler;
static int pumps_left;

/* Keeps the way to rank 0 full, for as long as this rank makes progress. */
HANDLER(send_filler)
{
    static char bytes[3000];
    for (int i = 0; i < 50; i++)
        ok(pp_send(lane, 0, filler, bytes, sizeof bytes));
    if (--pumps_left > 0)
        ok(pp_send(lane, rank, pump, NULL, 0));
}

HANDLER(take_filler)
{
    pause_ms(random_below(100) == 0);
}

TEST(receiver_that_leaves_has_told_the_sender_even_on_a_full_link, .ranks = 2,
     .settings = "credit_window=64M")
{
    pump = action_named("pump", send_filler);
    filler = action_named("filler", take_filler);
    start_linked();
    for (int round = 0; round < SCALED(5); round++) {
        pumps_left = 100;
        if (rank == 1)
            ok(pp_send(port, rank, pump, NULL, 0));
        ok(make((struct call){BROADCAST, .size = MIB}));
        meet();
        ok(pp_quiesce(port));
    }
}

/* ---- Ranks that end ---- */

enum { VICTIM = 2 };

static void survive(struct call call)
{
    fails(PP_ERR_PEER_LOST, "rank 2", make(call));
    fails(PP_ERR_PEER_LOST, "rank 2", pp_barrier(port));
    meet_survivors();
    fails(PP_ERR_PEER_LOST, "rank 2", pp_close(port));
    port = NULL;
}

static void end_before(struct call call)
{
    start();
    ok(pp_barrier(port));
    meet();
    if (rank == VICTIM)
        _exit(0);
    survive(call);
}

TEST(loss_fails_a_barrier_on_ranks_with_no_link_to_the_lost_one, .ranks = 11)
{
    end_before((struct call){BARRIER, .size = 0});
}

TEST(loss_fails_quiescence_on_every_rank, .ranks = 8, .settings = SMALLEST_QUEUES " lanes=2")
{
    end_before((struct call){QUIESCE, .size = 0});
}

TEST(loss_fails_a_large_collective_that_has_not_begun, .ranks = 6)
{
    end_before((struct call){ALLGATHER, .size = MIB});
}

static uint64_t fatal_bytes;

HANDLER(end_once_under_way)
{
    if (counter("letter_bytes") > fatal_bytes)
        _exit(0);
    ok(pp_send(lane, rank, pump, NULL, 0));
}

static void end_during(struct call call)
{
    pump = action_named("pump", end_once_under_way);
    start();
    fatal_bytes = counter("letter_bytes");
    if (rank == VICTIM)
        ok(pp_send(port, rank, pump, NULL, 0));
    survive(call);
}

TEST(loss_in_the_middle_of_an_allreduce_fails_it_and_frees_its_memory, .ranks = 5)
{
    end_during((struct call){ALLREDUCE, .size = 16 * MIB});
}

TEST(loss_in_the_middle_of_a_broadcast_fails_it_in_the_smallest_queues, .ranks = 5,
     .settings = SMALLEST_QUEUES " rendezvous_threshold=1G")
{
    end_during((struct call){BROADCAST, 64 * MIB, .root = 1});
}

static void note_loss(UNUSED pp_port *lane, int lost, void *has_heard)
{
    assert_int_equal(lost, VICTIM);
    *(bool *)has_heard = true;
}

static void end_while_rank_0_stays_out(pp_port *lane)
{
    static double values[MIB / sizeof(double)];
    static bool has_heard;
    pp_on_peer_lost(port, note_loss, &has_heard);
    start();
    meet_making_progress();
    if (rank == VICTIM)
        _exit(0);
    if (rank == 1) {
        fails(PP_ERR_PEER_LOST, "rank 2",
              pp_allreduce(lane, values, COUNT_OF(values), PP_DOUBLE, PP_SUM));
        send_numbered(port, 0, 8);
    }
    await(has_heard && (rank == 1 || lane != port || traffic->handled == 1));
    fails(PP_ERR_PEER_LOST, "rank 2", pp_close(port));
    port = NULL;
}

TEST(large_collective_fails_though_a_survivor_never_calls_it, .ranks = 3,
     .settings = "max_backlog=0")
{
    end_while_rank_0_stays_out(port);
}

TEST(large_collective_on_another_lane_fails_though_a_survivor_just_closes, .ranks = 3,
     .settings = "lanes=2")
{
    end_while_rank_0_stays_out(pp_lane(port, 1));
}
