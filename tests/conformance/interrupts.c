/* pp_interrupt, from a signal handler and from another thread, in each call that it ends. */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include <sched.h>

#include "harness/service.h"

#define LARGE (is_small ? 300 * KIB : 4 * MIB)

enum { STEP };

static void interrupt(UNUSED int signal)
{
    pp_interrupt(port);
}

/* An interrupt before the call has begun has no effect, so the signal repeats. */
static void interrupt_every(suseconds_t microseconds)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = microseconds ? interrupt : SIG_IGN}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

#define is_interrupted(call)                                                                  \
    (interrupt_every(20000), fails(PP_ERR_CANCELED, "interrupted", call), interrupt_every(0), \
     (void)(shared[STEP] = 1))

static void stay_away(void)
{
    while (HERE("stay out of the library"), shared[STEP] == 0)
        pause_ms(1);
}

static void close_whatever_comes(void)
{
    pp_close(port);
    port = NULL;
}

TEST(interrupt_has_no_effect_on_later_calls, .ranks = UP_TO(2))
{
    pp_interrupt(NULL);
    pp_interrupt(port);
    start();
    pp_interrupt(port);
    ok(pp_barrier(port));
    pp_interrupt(port);
    ok(pp_flush(port));
    pp_interrupt(port);
    ok(pp_quiesce(port));
    pp_interrupt(port);
}

TEST(start_is_interrupted_while_a_rank_is_missing, .ranks = 2)
{
    if (rank == 0)
        is_interrupted(pp_start(port));
    stay_away();
}

TEST(flush_is_interrupted_and_the_parcel_still_arrives, .ranks = 2)
{
    start_linked();
    meet();
    if (rank == 0) {
        post_chunk(port, 1, LARGE);
        is_interrupted(pp_flush(port));
    } else {
        stay_away();
        await(traffic->handled == 1);
    }
}

static void interrupt_collective(size_t size)
{
    uint8_t *data = allocate(size);
    start_linked();
    meet();
    if (rank == 0) {
        is_interrupted(pp_broadcast(port, last, data, size));
        fails(PP_ERR_PEER_LOST, "rank 0", pp_barrier(port));
    } else {
        stay_away();
        /* The interrupted rank may have done its part in the first collective already. */
        if (pp_broadcast(port, last, data, size) == PP_OK)
            fails(PP_ERR_PEER_LOST, "rank 0", pp_barrier(port));
    }
    free(data);
    send_numbered(port, (rank + 1) % ranks, 8);
    close_whatever_comes();
    assert_int_equal(traffic->handled, 1);
}

TEST(interrupted_small_collective_fails_the_collectives_of_all, .ranks = 3)
{
    interrupt_collective(8);
}

TEST(interrupted_large_collective_fails_the_collectives_of_all, .ranks = 3)
{
    interrupt_collective(LARGE);
}

THREAD(interrupt_until_done)
{
    while (shared[STEP] == 0) {
        pp_interrupt(port);
        pause_ms(5);
    }
    return NULL;
}

TEST(quiesce_is_interrupted_by_another_thread, .ranks = 2, .settings = "lanes=2")
{
    start_linked();
    meet();
    if (rank == 0) {
        const pthread_t thread = spawn(interrupt_until_done, NULL);
        post_chunk(pp_lane(port, 1), 1, LARGE);
        fails(PP_ERR_CANCELED, "interrupted", pp_quiesce(port));
        shared[STEP] = 1;
        join(thread);
    }
    stay_away();
    close_whatever_comes();
}

static void interrupt_once(int signal)
{
    interrupt_every(0);
    interrupt(signal);
}

HANDLER(start_timer)
{
    interrupt_every(20000);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_once}, NULL);
}

TEST(interrupted_close_leaves_the_job, .ranks = 2)
{
    const pp_action in_close = action_named("in close", start_timer);
    register_service();
    start_linked();
    meet();
    if (rank == 1) {
        await(seen.lost == 1);
        assert_non_null(strstr(seen.reason, "it left"));
        close_after_loss();
        return;
    }
    ok(pp_send(port, 0, in_close, NULL, 0));
    fails(PP_ERR_CANCELED, "interrupted", pp_close(port));
    port = NULL;
}

static atomic_bool has_closed;

THREAD(interrupt_until_closed)
{
    while (!has_closed) {
        pp_interrupt(argument);
        sched_yield();
    }
    return NULL;
}

TEST(interrupt_is_safe_until_close_has_returned, .ranks = 1)
{
    for (int round = 0; round < SCALED(20); round++) {
        pp_port *other;
        ok(pp_open("provider=shm", &other));
        has_closed = false;
        const pthread_t thread = spawn(interrupt_until_closed, other);
        const pp_status status = pp_close(other);
        assert_true(status == PP_OK || status == PP_ERR_CANCELED);
        /* The thread goes on for a moment, as a signal may come just before pp_close returns. */
        pause_ms(1);
        has_closed = true;
        join(thread);
    }
}
