/* The labels and widths are ucx_perftest's, for the scripts that look for them. */
#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <parcelport.h>

#include "json.h"
#include "layout.h"

#define RULE                                                                               \
    "+--------------+--------------+----------+---------+---------+----------+----------+" \
    "-----------+-----------+"
#define TOP_RULE                                                                           \
    "+--------------+--------------+------------------------------+---------------------+" \
    "-----------------------+"

enum { TABLE_WIDTH = sizeof RULE - 1, CELLS = 8 };

static const struct column {
    const char *name;
    int width, decimals;
    bool is_grouped; /* By -N. */
} columns[CELLS] = {
    {"iterations", 17, 0, true},  {"percentile_lat", 10, 3, false}, {"avg_lat", 9, 3, false},
    {"overall_lat", 9, 3, false}, {"avg_bw", 11, 2, false},         {"overall_bw", 10, 2, false},
    {"avg_mr", 11, 0, true},      {"overall_mr", 11, 0, true},
};

static void fill_cells(const struct report *report, const struct figures *figures,
                       double cells[CELLS])
{
    const double megabytes = (double)report->step->options.size / (1 << 20);
    const double values[CELLS] = {
        (double)figures->iterations,
        figures->percentile * 1e6,
        figures->average * 1e6,
        figures->overall * 1e6,
        megabytes * figures->average_rate,
        megabytes * figures->overall_rate,
        figures->average_rate,
        figures->overall_rate,
    };
    memcpy(cells, values, sizeof values);
}

/* ---- The table ---- */

static void print_box_rule(void)
{
    putchar('+');
    for (int i = 2; i < TABLE_WIDTH; i++)
        putchar('-');
    puts("+");
}

static void print_fact(const char *label, const char *text)
{
    printf("| %-14s%-*s|\n", label, TABLE_WIDTH - 17, text);
}

static void print_count(const char *label, uint64_t count)
{
    printf("| %-14s%-*" PRIu64 "|\n", label, TABLE_WIDTH - 17, count);
}

static void describe(const struct report *report)
{
    static const char *const memories[] = {[MEMORY_HOST] = "host", [MEMORY_ALLOC] = "alloc"};
    const struct options *options = &report->step->options;
    struct layout layout;
    lay_out(options, SEND, &layout);
    char text[TABLE_WIDTH];

    print_box_rule();
    snprintf(text, sizeof text, "parcelport %s, on %s", pp_version(), report->provider);
    print_fact("API:", text);
    snprintf(text, sizeof text, "%s: %s", options->test->name, options->test->summary);
    print_fact("Test:", text);
    snprintf(text, sizeof text, "a body of %zu bytes, and %zu chunk%s", layout.body_size,
             layout.chunk_count, layout.chunk_count == 1 ? "" : "s");
    print_fact("Data layout:", options->test->uses & USES_LAYOUT ? text : "one piece");
    print_fact("Send memory:", memories[options->memory[SEND]]);
    print_fact("Recv memory:", memories[options->memory[RECEIVE]]);
    print_count("Message size:", options->size);
    if (options->test->takes_any_ranks)
        print_count("Ranks:", (uint64_t)report->ranks);
    if (options->threads > 1)
        print_count("Threads:", options->threads);
}

static void print_table_heading(const struct report *report)
{
    const struct command *command = report->plan->command;
    const struct test *test = command->options.test;
    printf(TOP_RULE "\n|              |              |       %8s (usec)        |"
                    "   bandwidth (MB/s)  |  message rate (msg/s) |\n" RULE "\n",
           test && test->pace != STREAM ? "latency" : "overhead");
    printf("|    %5s     | # iterations | %4.1f%%ile | average | overall |  average |  overall |"
           "  average  |  overall  |\n" RULE "\n",
           command->is_given['f'] ? "Test" : "Stage", report->percentile);
}

/* The batch lines' names and a sweep's size, with slashes between. */
static void join_names(const struct report *report, char name[REASON_SIZE])
{
    const struct plan *plan = report->plan;
    int at = snprintf(name, REASON_SIZE, "%s", "");
    for (size_t i = 0; i < plan->batch_count && at < REASON_SIZE; i++)
        at += snprintf(name + at, (size_t)(REASON_SIZE - at), "%s%s", i > 0 ? "/" : "",
                       report->step->names[i]);
    if (plan->sweeps && at < REASON_SIZE)
        snprintf(name + at, (size_t)(REASON_SIZE - at), "%s%" PRIu64, at > 0 ? "/" : "",
                 report->step->options.size);
}

/* Uses commas in every locale, as ucx_perftest intends to. */
static void print_grouped(int width, double value)
{
    char digits[32], grouped[48], *to = grouped;
    snprintf(digits, sizeof digits, "%.0f", value);
    for (const char *digit = digits; *digit; digit++) {
        *to++ = *digit;
        if (digit[1] && strlen(digit + 1) % 3 == 0)
            *to++ = ',';
    }
    *to = '\0';
    printf(" %*s", width, grouped);
}

static void print_table_line(const struct report *report, const char *label, const double *cells)
{
    printf("%10s", label);
    for (size_t i = 0; i < CELLS; i++)
        if (columns[i].is_grouped && report->plan->command->is_given['N'])
            print_grouped(columns[i].width, cells[i]);
        else
            printf(" %*.*f", columns[i].width, columns[i].decimals, cells[i]);
    putchar('\n');
}

/* ---- CSV ---- */

/* Prints the text and a comma. A spreadsheet would evaluate a name that looks like a formula. */
static void print_csv_text(const char *text)
{
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";
    printf("%s%s", quote, *text && strchr("=+-@", *text) ? "'" : "");
    for (; *text; text++)
        printf(*text == '"' ? "\"%c" : "%c", *text);
    printf("%s,", quote);
}

static void print_csv_heading(const struct report *report)
{
    for (size_t i = 0; i < report->plan->batch_count; i++)
        print_csv_text(basename(report->plan->batches[i].path));
    printf("%s%s,%.1f_", report->plan->sweeps ? "size," : "", columns[0].name, report->percentile);
    for (size_t i = 1; i < CELLS; i++)
        printf("%s%c", columns[i].name, i + 1 < CELLS ? ',' : '\n');
}

static void print_csv_line(const struct report *report, const double *cells)
{
    for (size_t i = 0; i < report->plan->batch_count; i++)
        print_csv_text(report->step->names[i]);
    if (report->plan->sweeps)
        printf("%" PRIu64 ",", report->step->options.size);
    for (size_t i = 0; i < CELLS; i++)
        printf("%.*f%c", columns[i].decimals, cells[i], i + 1 < CELLS ? ',' : '\n');
}

/* ---- JSON ---- */

static void open_json(const struct report *report, struct json *json)
{
    json_open(json, NULL, '{');
    json_open(json, "names", '[');
    for (size_t i = 0; i < report->plan->batch_count; i++)
        json_text(json, NULL, report->step->names[i]);
    json_close(json, ']');
}

static void print_json_line(const struct report *report, const double *cells)
{
    const struct options *options = &report->step->options;
    struct json json = {0};
    open_json(report, &json);
    json_text(&json, "test", options->test->name);
    json_number(&json, "size", (int64_t)options->size);
    json_text(&json, "provider", report->provider);
    json_number(&json, "ranks", report->ranks);
    json_number(&json, "threads", (int64_t)options->threads);
    json_bool(&json, "verified", options->verifies && options->test->uses & USES_VERIFY);
    json_real(&json, "percentile", options->percentile);
    json_number(&json, columns[0].name, (int64_t)cells[0]);
    for (size_t i = 1; i < CELLS; i++)
        json_real(&json, columns[i].name, cells[i]);
    json_close(&json, '}');
}

/* ---- All formats ---- */

static void print_headings(struct report *report)
{
    const struct command *command = report->plan->command;
    const double percentile = report->step->options.percentile;
    const bool is_outdated = report->has_heading && report->percentile != percentile;
    if (command->format == FORMAT_CSV && is_outdated && !report->step->options.is_quiet)
        note("the column %.1f_percentile_lat has percentile %.1f for %s", report->percentile,
             percentile, report->step->place);
    if (!report->has_heading || (is_outdated && command->format == FORMAT_TABLE)) {
        report->has_heading = true;
        report->percentile = percentile;
        (command->format == FORMAT_CSV ? print_csv_heading : print_table_heading)(report);
    }

    char name[REASON_SIZE];
    join_names(report, name);
    if (command->format == FORMAT_TABLE && *name && !command->is_given['f'])
        printf("+%s%s\n", name, &RULE[least_of(1 + strlen(name), TABLE_WIDTH)]);
}

void report_start(struct report *report, const char *provider, int ranks)
{
    snprintf(report->provider, sizeof report->provider, "%s", provider);
    report->ranks = ranks;
    if (report->describes)
        describe(report);
    if (report->describes && !report->plan)
        print_box_rule();
    if (report->plan && report->plan->command->format != FORMAT_JSON)
        print_headings(report);
    fflush(stdout);
}

static void print_line(const struct report *report, const char *label,
                       const struct figures *figures)
{
    double cells[CELLS];
    fill_cells(report, figures, cells);
    flockfile(stdout);
    if (report->plan->command->format == FORMAT_TABLE)
        print_table_line(report, label, cells);
    else if (report->plan->command->format == FORMAT_CSV)
        print_csv_line(report, cells);
    else
        print_json_line(report, cells);
    fflush(stdout);
    funlockfile(stdout);
}

void report_progress(const struct report *report, size_t thread, const struct figures *figures)
{
    char label[32];
    snprintf(label, sizeof label, "[thread %zu]", thread);
    print_line(report, label, figures);
}

void report_final(const struct report *report, const struct figures *figures)
{
    char name[REASON_SIZE];
    join_names(report, name);
    print_line(report, report->plan->command->is_given['f'] ? name : "Final:    ", figures);
}

void report_failure(const struct report *report, const char *reason)
{
    print_error(report->step->place, reason);
    if (!report->plan || report->plan->command->format != FORMAT_JSON)
        return;
    struct json json = {0};
    open_json(report, &json);
    json_text(&json, "place", report->step->place);
    json_text(&json, "error", reason);
    json_close(&json, '}');
    fflush(stdout);
}
