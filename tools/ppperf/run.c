/* Takes the ranks through one test: start, warm up, measure, close. */
#include "run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

void run_fail(const struct run *run, const char *reason)
{
    fprintf(stderr, "ppperf: %s\n", reason);
    if (run->port)
        pp_abort(run->port, 1);
    exit(1);
}

static void on_done(pp_port *port, pp_status status, void *user)
{
    (void)port;
    struct run *run = user;
    run_check(run, status);
    tally_add(&run->completions);
}

pp_done run_next_done(struct run *run)
{
    run_await(run, &run->completions, run->options->outstanding - 1);
    run->completions.expected++;
    return (pp_done){on_done, run};
}

/* It is written to, since untouched pages all share one page of zeros. */
static char *new_buffer(const struct run *run, size_t count, size_t offset)
{
    void *buffer = NULL;
    size_t size;
    if (__builtin_mul_overflow(run->options->size, count, &size) || size > PTRDIFF_MAX)
        buffer = NULL;
    else if (run->options->memory == MEMORY_ALLOC)
        run_check(run, pp_alloc(run->port, size + offset + 1, &buffer));
    else
        buffer = aligned_alloc(PAGE, (size / PAGE + 2) * PAGE);
    if (!buffer)
        run_fail(run, "there is no memory for buffers of that size; lower -s");
    return memset((char *)buffer + offset, 0, size);
}

static void lead(struct run *run)
{
    const struct options *options = run->options;
    struct meter meter;
    report_heading(options, pp_provider_name(run->port, run->peer), pp_size(run->port));
    meter_start(&meter, options, METER_SILENT);
    options->test->lead(run, options->warm_up, &meter);
    meter_start(&meter, options, METER_REPORTING);
    options->test->lead(run, options->iterations, &meter);
    meter_finish(&meter, options->iterations);
}

static void follow(struct run *run)
{
    run->options->test->follow(run, run->options->warm_up);
    run->options->test->follow(run, run->options->iterations);
}

static void take_part(struct run *run)
{
    const struct test *test = run->options->test;
    const int rank = pp_rank(run->port), size = pp_size(run->port);
    run->peer = size - 1 - rank;
    run->outgoing = new_buffer(run, 1, run->options->send_offset);
    run->incoming = new_buffer(run, test->gathers ? (size_t)size : 1, run->options->receive_offset);
    if (test->set_up)
        test->set_up(run);
    run_check(run, pp_barrier(run->port));
    (rank == 0 ? lead : follow)(run);
}

int run_test(const struct options *options)
{
    struct run run = {.options = options};
    run_check(&run, pp_open(options->settings, &run.port));
    if (options->test->prepare)
        options->test->prepare(&run);
    run_check(&run, pp_start(run.port));

    const bool fits = options->test->is_collective || pp_size(run.port) == 2;
    if (fits)
        take_part(&run);
    else if (pp_rank(run.port) == 0)
        fprintf(stderr, "ppperf: %s needs 2 ranks, not %d; start it with `pprun -n 2`\n",
                options->test->name, pp_size(run.port));

    pp_status closed = pp_close(run.port);
    run.port = NULL;
    run_check(&run, closed);
    if (fits && options->memory == MEMORY_HOST) {
        free(run.outgoing - options->send_offset);
        free(run.incoming - options->receive_offset);
    }
    return fits ? 0 : 2;
}
