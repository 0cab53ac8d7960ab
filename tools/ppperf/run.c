/* Takes two ranks through one test: start, warm up, measure, close. */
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

/* Ordinary memory. It is written to, since untouched pages all share one page of zeros. */
static char *new_buffer(const struct run *run)
{
    void *buffer = aligned_alloc(4096, (run->options->size / 4096 + 1) * 4096);
    if (!buffer)
        run_fail(run, "there is no memory for buffers of that size; lower -s");
    return memset(buffer, 1, run->options->size);
}

static void lead(struct run *run)
{
    const struct options *options = run->options;
    struct meter meter;
    report_heading(options, pp_provider_name(run->port, run->peer));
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

int run_test(const struct options *options)
{
    struct run run = {.options = options};
    run_check(&run, pp_open(NULL, &run.port));
    run.outgoing = new_buffer(&run);
    run.incoming = new_buffer(&run);
    options->test->prepare(&run);
    run_check(&run, pp_start(run.port));

    int rank = pp_rank(run.port), size = pp_size(run.port);
    if (size == 2) {
        run.peer = 1 - rank;
        run_check(&run, pp_barrier(run.port));
        (rank == 0 ? lead : follow)(&run);
    } else if (rank == 0) {
        fprintf(stderr, "ppperf: %s needs 2 ranks, not %d; start it with `pprun -n 2`\n",
                options->test->name, size);
    }

    pp_status closed = pp_close(run.port);
    run.port = NULL;
    run_check(&run, closed);
    free(run.outgoing);
    free(run.incoming);
    return size == 2 ? 0 : 2;
}
