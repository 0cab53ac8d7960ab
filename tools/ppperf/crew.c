/* Takes each thread through the warm-up and the measurement. */
#include "crew.h"

#include <string.h>

/* Waits until all threads have come here for the n-th time. The lane makes progress meanwhile: the
 * peer may still need it, and only lane 0 hears of a failure elsewhere. */
static void meet(struct run *run, size_t nth)
{
    struct crew *crew = run->crew;
    if (atomic_fetch_add(&crew->met, 1) + 1 == nth * crew->count)
        for (struct run *other = crew->runs; other < crew->runs + crew->count; other++)
            if (other != run)
                pp_wake(other->port);
    while (atomic_load(&crew->met) < nth * crew->count)
        pp_wait(run->port, -1);
}

static void *work(void *argument)
{
    struct run *run = argument;
    const struct options *options = run->options;
    if (!run->meter) {
        options->test->follow(run, options->warm_up);
        options->test->follow(run, options->iterations);
        meet(run, 1);
        return NULL;
    }
    options->test->lead(run, options->warm_up);
    meet(run, 1);
    meter_start(run->meter);
    options->test->lead(run, options->iterations);
    meter_stop(run->meter, options->iterations);
    meet(run, 2);
    return NULL;
}

void crew_work(struct crew *crew, const struct report *report)
{
    struct run *const first = crew->runs, *const end = first + crew->count;
    /* A rank alone gets its own message, and only a call has an answer. */
    const struct test *test = first->options->test;
    const unsigned trips =
        test->pace == PING_PONG && (!first->is_alone || test == &call_lat) ? 2 : 1;
    for (struct run *run = first; run < end && run->meter; run++)
        meter_init(run->meter, report, run->index, trips);

    for (struct run *run = first + 1; run < end; run++) {
        const int error = pthread_create(&run->thread, NULL, work, run);
        if (error) {
            /* The other ranks may be in a collective on its lane, where no word reaches them. */
            complain("cannot start a thread", strerror(error));
            pp_abort(first->port, EXIT_FAILED);
        }
    }
    work(first);
    for (struct run *run = first + 1; run < end; run++)
        pthread_join(run->thread, NULL);
}
