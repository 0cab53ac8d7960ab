/* Takes each thread through the warm-up and the measurement. */
#include "team.h"

#include <string.h>

/* Waits until all threads have called this for the n-th time. The lane makes progress meanwhile,
 * because the peer may still need the lane, and only lane 0 learns of a remote failure. */
static void thread_barrier(struct run *run, size_t nth)
{
    struct team *team = run->team;
    if (atomic_fetch_add(&team->barrier_arrivals, 1) + 1 == nth * team->count)
        for (struct run *other = team->runs; other < team->runs + team->count; other++)
            if (other != run)
                pp_wake(other->port);
    while (atomic_load(&team->barrier_arrivals) < nth * team->count)
        pp_wait(run->port, -1);
}

static void *work(void *argument)
{
    struct run *run = argument;
    const struct options *options = run->options;
    if (!run->meter) {
        options->test->follow(run, options->warm_up);
        options->test->follow(run, options->iterations);
        thread_barrier(run, 1);
        return NULL;
    }
    options->test->lead(run, options->warm_up);
    thread_barrier(run, 1);
    meter_start(run->meter);
    options->test->lead(run, options->iterations);
    meter_stop(run->meter, options->iterations);
    thread_barrier(run, 2);
    return NULL;
}

void team_work(struct team *team, const struct report *report)
{
    struct run *const first = team->runs, *const end = first + team->count;
    /* In a job of one rank, a message goes to its own sender, and only a call has a return trip. */
    const struct test *test = first->options->test;
    const unsigned trips =
        test->pace == PING_PONG && (!first->is_alone || test == &call_lat) ? 2 : 1;
    for (struct run *run = first; run < end && run->meter; run++)
        meter_init(run->meter, report, run->index, trips);

    for (struct run *run = first + 1; run < end; run++) {
        const int error = pthread_create(&run->thread, NULL, work, run);
        if (error) {
            /* The other ranks may be in a collective on that thread's lane, where no failure
             * message would reach them. */
            print_error("cannot start a thread", strerror(error));
            pp_abort(first->port, EXIT_FAILED);
        }
    }
    work(first);
    for (struct run *run = first + 1; run < end; run++)
        pthread_join(run->thread, NULL);
}
