/* A lane's lock, on real ports that have no peer: who gets in, and when a try-lock succeeds. */
#include <sched.h>
#include <unistd.h>

#include "base/timer.h"
#include "core/state/threads/lock.h"
#include "tests/test.h"

enum { THREADS = 3, TURNS = 30000 };

static pp_port *port;
static pp_action action;
static atomic_bool must_stop;

static void start(const char *settings, pp_handler handler)
{
    must_stop = false;
    assert_int_equal(pp_open(settings, &port), PP_OK);
    assert_int_equal(pp_register(port, "action", handler, NULL, &action), PP_OK);
    assert_int_equal(pp_start(port), PP_OK);
}

static int close_port(void **state)
{
    (void)state;
    return (int)pp_close(port);
}

static pthread_t spawn(void *(*run)(void *))
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run, NULL), 0);
    return thread;
}

static void stop(pthread_t thread)
{
    must_stop = true;
    pp_wake(port);
    pthread_join(thread, NULL);
}

/* ---- Exclusion ---- */

static volatile long turns, biased_turns;

static void *take_turns(void *unused)
{
    for (int i = 0; i < TURNS; i++) {
        ppi_lock(port);
        const long before = turns;
        biased_turns += port->lock.entered != NULL;
        /* So that the bias keeps changing hands, also while its holder is inside. */
        if (!port->lock.entered)
            port->lock.streak_for_bias = 2;
        if (i % 1000 == 0)
            sched_yield();
        turns = before + 1;
        ppi_unlock(port);
    }
    return unused;
}

static void contend(void)
{
    turns = biased_turns = 0;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = spawn(take_turns);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(turns, THREADS * TURNS);
}

static void lock_excludes_while_the_bias_changes_hands(void **state)
{
    (void)state;
    start("threads=multi", NULL);
    contend();
    assert_int_equal(biased_turns > 0, port->waiter->can_fence);
}

static void lock_is_a_plain_one_where_the_kernel_refuses_the_fence(void **state)
{
    (void)state;
    start("threads=multi", NULL);
    port->waiter->can_fence = false;
    contend();
    assert_int_equal(biased_turns, 0);
}

/* ---- Locking between rounds ---- */

static atomic_int handled;
static atomic_bool is_handling;

/* Keeps a parcel going round, so that the lane spends its time in rounds and callbacks. */
static void send_again(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)parcel, (void)user;
    is_handling = true;
    if (!must_stop)
        pp_send(lane, 0, action, NULL, 0);
    handled++;
    is_handling = false;
}

static void *spin_in_progress(void *unused)
{
    while (!must_stop)
        pp_progress(port);
    return unused;
}

static void *sit_in_wait(void *unused)
{
    while (!must_stop)
        pp_wait(port, -1);
    return unused;
}

/* A try fails while the kernel keeps the lane's thread from finishing a round. So only those count
 * during which that thread has got on. */
static void try_lock_a_busy_lane(void *(*drive)(void *))
{
    start("lanes=2", send_again);
    assert_int_equal(pp_send(port, 0, action, NULL, 0), PP_OK);
    pthread_t thread = spawn(drive);
    int missed = 0;
    for (int successes = 0; successes < 50;) {
        const int before = handled;
        if (!ppi_try_lock_between_rounds(port)) {
            missed += handled > before + 1;
            usleep(50);
            continue;
        }
        const int during = handled;
        usleep(50);
        assert_false(is_handling);
        assert_int_equal(handled, during);
        ppi_unlock(port);
        successes++;
        while (handled == during)
            usleep(50);
    }
    stop(thread);
    assert_in_range(missed, 0, 150);
}

static void try_lock_gets_between_the_rounds_of_pp_progress(void **state)
{
    (void)state;
    try_lock_a_busy_lane(spin_in_progress);
}

static void try_lock_gets_between_the_rounds_of_pp_wait(void **state)
{
    (void)state;
    try_lock_a_busy_lane(sit_in_wait);
}

static void count_timer(pp_port *lane, struct ppi_timer *timer)
{
    (void)lane, (void)timer;
    handled++;
}

static void unlock_wakes_a_sleeper_for_the_work_that_was_left(void **state)
{
    (void)state;
    start("lanes=2", NULL);
    handled = 0;
    pthread_t thread = spawn(sit_in_wait);
    for (bool is_asleep = false; !is_asleep; usleep(100)) {
        ppi_lock(port);
        is_asleep = port->sleepers.unwoken != 0;
        ppi_unlock_quietly(port);
    }
    struct ppi_timer timer;
    ppi_timer_init(&timer, count_timer);
    while (!ppi_try_lock_between_rounds(port))
        continue;
    ppi_timer_set(&port->timers, &timer, ppi_now(port) + 1000);
    ppi_unlock(port);
    while (handled == 0)
        usleep(100);
    stop(thread);
}

static void *fail_to_lock(void *unused)
{
    handled += !ppi_try_lock_between_rounds(port);
    return unused;
}

static void try_lock_from_a_callback(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)parcel, (void)user;
    assert_false(ppi_try_lock_between_rounds(lane));
    pthread_join(spawn(fail_to_lock), NULL);
    assert_true(ppi_try_lock_between_rounds(pp_lane(port, 1)));
    ppi_unlock(pp_lane(port, 1));
}

static void try_lock_fails_on_a_lane_in_a_callback_and_succeeds_on_another(void **state)
{
    (void)state;
    start("lanes=2", try_lock_from_a_callback);
    handled = 0;
    assert_int_equal(pp_send(port, 0, action, NULL, 0), PP_OK);
    assert_int_equal(pp_quiesce(port), PP_OK);
    assert_int_equal(handled, 1);
}

/* ---- Memory ---- */

static void check_apart(const void *a, const void *b)
{
    assert_int_equal((uintptr_t)a % PPI_CACHE_LINE, 0);
    assert_int_equal((uintptr_t)b % PPI_CACHE_LINE, 0);
    assert_ptr_not_equal(a, b);
}

/* Whatever begins a line shares none with the block before it. One thread makes it all here, so
 * the allocator has no reason of its own to keep it apart. */
static void lanes_share_no_cache_line(void **state)
{
    (void)state;
    start("lanes=2", send_again);
    must_stop = true;
    pp_port *other = pp_lane(port, 1);
    assert_int_equal(pp_send(port, 0, action, NULL, 0), PP_OK);
    assert_int_equal(pp_send(other, 0, action, NULL, 0), PP_OK);
    check_apart(port, other);
    check_apart(port->waiter, other->waiter);
    check_apart(port->rails[0], other->rails[0]);
    check_apart(port->peers[0], other->peers[0]);
    for (size_t size = 8; size < 2000; size += 24) {
        void *mine = ppi_pool_take(&port->pool, size), *theirs = ppi_pool_take(&other->pool, size);
        check_apart(mine, theirs);
        free(mine);
        free(theirs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(lock_excludes_while_the_bias_changes_hands, close_port),
        cmocka_unit_test_teardown(lock_is_a_plain_one_where_the_kernel_refuses_the_fence,
                                  close_port),
        cmocka_unit_test_teardown(try_lock_gets_between_the_rounds_of_pp_progress, close_port),
        cmocka_unit_test_teardown(try_lock_gets_between_the_rounds_of_pp_wait, close_port),
        cmocka_unit_test_teardown(unlock_wakes_a_sleeper_for_the_work_that_was_left, close_port),
        cmocka_unit_test_teardown(try_lock_fails_on_a_lane_in_a_callback_and_succeeds_on_another,
                                  close_port),
        cmocka_unit_test_teardown(lanes_share_no_cache_line, close_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
