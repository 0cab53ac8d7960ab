/* Prints the results of ppinfo --check: a matrix for each rail, and a line for each failure. */
#include "matrix.h"

#include <stdio.h>
#include <stdlib.h>

#include "memory.h"
#include "ppinfo.h"
#include "table.h"

/* With more columns than this, they are headed by numbers instead of names. */
enum { MOST_NAMED_COLUMNS = 8 };

enum cell { UNTRIED, PASSED, FAILED };

struct label {
    char text[sizeof(struct ppi_host_name) + sizeof " rank 2147483647"];
};

static struct label label_of(const struct check_report *report, uint32_t rank)
{
    struct label out;
    if (report->is_one_host)
        snprintf(out.text, sizeof out.text, "%s rank %u", report->locations[rank].host.text, rank);
    else
        snprintf(out.text, sizeof out.text, "%s", report->locations[rank].host.text);
    return out;
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static size_t place_of(const struct check_report *report, uint32_t rank)
{
    const int *found =
        bsearch(&rank, report->ranks, report->rank_count, sizeof(int), compare_ranks);
    return found ? (size_t)(found - report->ranks) : 0;
}

static int compare_rails(const struct rail_name *a, const struct rail_name *b)
{
    int order = strcmp(a->provider, b->provider);
    return order != 0 ? order : strverscmp(a->device, b->device);
}

static enum cell *cells_of(const struct check_report *report, const struct rail_name *rail)
{
    const size_t size = report->rank_count;
    enum cell *cells = allocate(size * size, sizeof *cells);
    for (size_t i = 0; i < report->result_count; i++) {
        const struct result *result = &report->results[i];
        if (compare_rails(&result->rail, rail) != 0)
            continue;
        const size_t row = place_of(report, result->from), column = place_of(report, result->to);
        /* A port that is down fails its whole row. */
        for (size_t k = 0; k < size; k++)
            if (row == column ? k != row : k == column)
                cells[row * size + k] =
                    *result->failure || cells[row * size + k] == FAILED ? FAILED : PASSED;
    }
    return cells;
}

static void print_matrix(const struct check_report *report, const struct rail_name *rail)
{
    static const char *const words[] = {[UNTRIED] = "-", [PASSED] = "ok", [FAILED] = "FAIL"};
    const size_t size = report->rank_count;
    const bool is_numbered = size > MOST_NAMED_COLUMNS;
    enum cell *cells = cells_of(report, rail);
    struct table table = {.columns = 1 + size};
    table_add(&table, "%s%s%s", rail->provider, *rail->device ? " " : "", rail->device);
    for (size_t column = 0; column < size; column++)
        if (is_numbered)
            table_add(&table, "%zu", column + 1);
        else
            table_add(&table, "%s", label_of(report, (uint32_t)report->ranks[column]).text);
    for (size_t row = 0; row < size; row++) {
        const struct label label = label_of(report, (uint32_t)report->ranks[row]);
        if (is_numbered)
            table_add(&table, "%zu %s", row + 1, label.text);
        else
            table_add(&table, "%s", label.text);
        for (size_t column = 0; column < size; column++)
            table_add(&table, "%s", words[cells[row * size + column]]);
    }
    table_print(&table);
    putchar('\n');
    free(cells);
}

/* Moves `rail` to the next rail in name order, or returns false. An empty name precedes the first
 * rail. */
static bool advance(const struct check_report *report, struct rail_name *rail)
{
    const struct rail_name previous = *rail;
    bool has_next = false;
    for (size_t i = 0; i < report->result_count; i++) {
        const struct rail_name *other = &report->results[i].rail;
        if (compare_rails(other, &previous) > 0 && (!has_next || compare_rails(other, rail) < 0)) {
            *rail = *other;
            has_next = true;
        }
    }
    return has_next;
}

static void print_failures(const struct check_report *report)
{
    struct table table = table_with_headings("PROVIDER FROM TO FAILURE");
    for (size_t i = 0; i < report->result_count; i++) {
        const struct result *result = &report->results[i];
        if (!*result->failure)
            continue;
        table_add(&table, "%s", result->rail.provider);
        table_add(&table, "%s %s", label_of(report, result->from).text, result->rail.device);
        table_add(&table, result->to == result->from ? "any" : "%s %s",
                  label_of(report, result->to).text, result->their_device);
        table_add(&table, "%s", result->failure);
    }
    table_print(&table);
    printf("\n%zu of %zu checks failed\n", report->failures, report->result_count);
}

void print_check_report(const struct check_report *report)
{
    for (struct rail_name rail = {"", ""}; advance(report, &rail);)
        print_matrix(report, &rail);
    if (report->failures > 0)
        print_failures(report);
    else
        printf("All %zu checks passed\n", report->result_count);
}

static void write_end(const struct check_report *report, const char *key, uint32_t rank,
                      const char *device, struct json *json)
{
    json_open(json, key, '{');
    json_text(json, "host", report->locations[rank].host.text);
    json_number(json, "rank", rank);
    json_text(json, "device", device);
    json_close(json, '}');
}

void write_check_report(const struct check_report *report)
{
    struct json json = begin_report();
    json_bool(&json, "ok", report->failures == 0);
    json_open(&json, "checks", '[');
    for (size_t i = 0; i < report->result_count; i++) {
        const struct result *result = &report->results[i];
        json_open(&json, NULL, '{');
        json_text(&json, "provider", result->rail.provider);
        write_end(report, "from", result->from, result->rail.device, &json);
        if (result->to == result->from)
            json_text(&json, "to", NULL);
        else
            write_end(report, "to", result->to, result->their_device, &json);
        json_bool(&json, "ok", !*result->failure);
        json_text(&json, "reason", result->failure);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}
