/* The table and the CSV. Their labels are ucx_perftest's, for the scripts that look for them. */
#include "report.h"

#include <inttypes.h>
#include <stdio.h>

#include "run.h"

#define RULE                                                                               \
    "+--------------+--------------+----------+---------+---------+----------+----------+" \
    "-----------+-----------+\n"

void report_heading(const struct options *options, const char *provider, int ranks)
{
    if (options->csv) {
        puts("iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,"
             "overall_mr");
        return;
    }
    char job[32] = "", title[128];
    if (options->test->is_collective)
        snprintf(job, sizeof job, ", %d rank%s", ranks, ranks == 1 ? "" : "s");
    snprintf(title, sizeof title, "parcelport %s: %s, %" PRIu64 " bytes%s, on %s", pp_version(),
             options->test->name, options->size, job, provider);
    printf(RULE "| %-104s |\n" RULE, title);
    printf("|              |              |       %s (usec)        |   bandwidth (MB/s)  |"
           "  message rate (msg/s) |\n" RULE,
           options->test->pace == STREAM ? "overhead" : " latency");
    printf("|    %5s     | # iterations | 50.0%%ile | average | overall |  average |  overall |"
           "  average  |  overall  |\n" RULE,
           options->final_only ? "Test" : "Stage");
    fflush(stdout);
}

void report_line(const struct options *options, enum stage stage, const struct figures *figures)
{
    const double megabytes = (double)options->size / (1 << 20);
    const struct {
        double value;
        int width, decimals;
    } cells[] = {
        {figures->median * 1e6, 10, 3},        {figures->average * 1e6, 9, 3},
        {figures->overall * 1e6, 9, 3},        {megabytes / figures->average, 11, 2},
        {megabytes / figures->overall, 10, 2}, {1 / figures->average, 11, 0},
        {1 / figures->overall, 11, 0},
    };

    const char *label = stage == STAGE_FINAL ? "Final:" : "[thread 0]";
    if (options->csv)
        printf("%" PRIu64, figures->iterations);
    else
        printf("%-14s %13" PRIu64, options->final_only ? "" : label, figures->iterations);
    for (size_t i = 0; i < sizeof cells / sizeof *cells; i++)
        printf("%c%*.*f", options->csv ? ',' : ' ', options->csv ? 0 : cells[i].width,
               cells[i].decimals, cells[i].value);
    putchar('\n');
    fflush(stdout);
}
