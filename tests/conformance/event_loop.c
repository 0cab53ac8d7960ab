/* A program's own epoll loop loses no wake-up, whatever causes one and whenever it comes.
 *
 * In each round rank 0's loop asks for one cause, and sleeps with no timeout until it has seen its
 * effect. So a lost wake-up is a hang. EVENT_LOOP_ROUNDS sets how many rounds there are. */
#include <errno.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "harness/harness.h"

enum cause { PARCEL, WAKE, POST, BURST, DEADLINE, NO_MORE };
enum { BURST_LENGTH = 3, ROUNDS_A_DEADLINE = 500 };

/* Another thread or rank, which waits outside the library to be asked. */
struct helper {
    sem_t asked;
    sem_t is_free; /* A handler may answer a burst before the helper has read the request. */
    _Atomic(enum cause) cause;
};

static struct helper thread_helper;
static pp_action effect, part, ignored, unanswered;
static atomic_long effects, parts;

HANDLER(count_effect)
{
    effects++;
}

DONE(count_done)
{
    effects++;
}

HANDLER(answer_a_whole_burst)
{
    if (++parts % BURST_LENGTH == 0)
        check_ok(pp_send(lane, 0, effect, NULL, 0));
}

/* A request that is kept is neither answered nor refused. pp_close frees it. */
HANDLER(keep_request)
{
    const pp_parcel *kept;
    check_ok(pp_keep(lane, parcel, &kept));
}

HANDLER(count_timeout)
{
    assert_int_equal(parcel->status, PP_ERR_TIMEOUT);
    effects++;
}

/* Mostly none, and else about as long as it takes to wake a thread. */
static void pause_at_random(void)
{
    if (random_below(4) > 0)
        return;
    const double end = seconds_now() + (double)random_below(1 << random_below(15)) / 1e9;
    while (seconds_now() < end)
        continue;
}

static void ask(struct helper *helper, enum cause cause)
{
    assert_int_equal(sem_wait(&helper->is_free), 0);
    helper->cause = cause;
    assert_int_equal(sem_post(&helper->asked), 0);
}

static enum cause await_request(struct helper *helper)
{
    assert_int_equal(sem_wait(&helper->asked), 0);
    const enum cause cause = helper->cause;
    assert_int_equal(sem_post(&helper->is_free), 0);
    pause_at_random();
    return cause;
}

/* It makes no progress, so the loop must wake to run the `done`, and to send the burst's end. */
THREAD(help_as_thread)
{
    for (enum cause cause; (cause = await_request(&thread_helper)) != NO_MORE;) {
        if (cause == WAKE) {
            effects++;
            pp_wake(port);
        } else if (cause == POST) {
            ok(pp_post(port, rank, ignored, NULL, 0, NULL, 0, (pp_done){count_done, NULL}));
        } else if (cause == PARCEL) {
            ok(pp_post(port, rank, effect, NULL, 0, NULL, 0, (pp_done){0}));
        }
        for (int i = 0; cause == BURST && i < BURST_LENGTH; i++)
            ok(pp_post(port, last, part, NULL, 0, NULL, 0, (pp_done){0}));
        if (cause == DEADLINE)
            ok(pp_post_call(port, rank, unanswered, NULL, 0, NULL, 0, (pp_done){0}, 1,
                            count_timeout, NULL, NULL));
    }
    return NULL;
}

static void help_as_peer(struct helper *helper)
{
    long bursts = 0;
    for (enum cause cause; (cause = await_request(helper)) != NO_MORE;) {
        if (cause == PARCEL)
            ok(pp_send(port, 0, effect, NULL, 0));
        bursts += cause == BURST;
        await(parts >= bursts * BURST_LENGTH);
        ok(pp_flush(port));
    }
}

static void sleep_until(int epoll, long count)
{
    while (effects < count) {
        pause_at_random();
        const pp_status status = pp_arm(port);
        pause_at_random();
        struct epoll_event event;
        if (status == PP_OK)
            assert_int_equal(TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, -1)), 1);
        else
            assert_int_equal(status, PP_AGAIN);
        pp_progress(port);
    }
}

static void run_loop(struct helper *peer, long rounds, enum cause last_cause)
{
    const int epoll = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {0}};
    assert_int_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, pp_fd(port), &event), 0);
    const pthread_t thread = spawn(help_as_thread, NULL);
    for (long round = 1; round <= rounds; round++) {
        static const char *const positions[] = {"a parcel", "pp_wake", "a post", "a burst",
                                                "a deadline"};
        const enum cause cause =
            round % ROUNDS_A_DEADLINE ? (enum cause)random_below(last_cause + 1) : DEADLINE;
        note_position(positions[cause]);
        if (peer && (cause == PARCEL || cause == BURST))
            ask(peer, cause);
        if (cause == DEADLINE && last_cause == WAKE)
            ok(pp_call(port, rank, unanswered, NULL, 0, 1, count_timeout, NULL, NULL));
        else if (!peer || cause != PARCEL)
            ask(&thread_helper, cause);
        sleep_until(epoll, round);
        renew_deadline();
    }
    ask(&thread_helper, NO_MORE);
    if (peer)
        ask(peer, NO_MORE);
    join(thread);
    close(epoll);
    assert_int_equal(effects, rounds);
}

HANDLER(do_nothing)
{
}

static void play(enum cause last_cause)
{
    effect = action_named("effect", count_effect);
    part = action_named("part", answer_a_whole_burst);
    ignored = action_named("ignored", do_nothing);
    unanswered = action_named("unanswered", keep_request);
    struct helper *peer = (struct helper *)(void *)shared;
    struct helper *own = rank == 0 ? &thread_helper : peer;
    assert_int_equal(sem_init(&own->asked, rank != 0, 0), 0);
    assert_int_equal(sem_init(&own->is_free, rank != 0, 1), 0);
    start_linked();

    const char *rounds = getenv("EVENT_LOOP_ROUNDS");
    if (rank == 0)
        run_loop(ranks > 1 ? peer : NULL,
                 rounds     ? strtol(rounds, NULL, 10)
                 : is_small ? ROUNDS_A_DEADLINE
                            : SCALED(20000),
                 last_cause);
    else
        help_as_peer(peer);
}

TEST(loop_wakes_for_parcels_wakes_deadlines_and_other_threads_sends, .ranks = UP_TO(2),
     .settings = "threads=multi")
{
    play(BURST);
}

TEST(loop_wakes_on_a_lane_that_has_no_lock, .ranks = 2)
{
    play(WAKE);
}
