/* Keeps each rank's latest notification, and at the timeout turns them into lines for the user. */
#include "tools/pprun/daemon/timeout_report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/pprun/tree/channel.h"
#include "tools/pprun/util/system.h"

/* After one lane of a rank has reported, the rank's other lanes may still need this long. */
#define MIN_REPORT_TIME (100 * PPI_MILLISECOND)
enum { MAX_TEXT = 64 << 10 };

struct rank_status {
    pid_t process; /* The rank's process, or the descendant that sent the last notification. */
    bool has_ended;
    enum notification_kind last; /* NOTIFY_NONE until the first notification. */
    char *text;
};

void timeout_report_init(struct timeout_report *report, const struct host *host, struct sink up)
{
    *report = (struct timeout_report){.host = host, .up = up};
}

void timeout_report_free(struct timeout_report *report)
{
    for (uint32_t i = 0; report->statuses && i < report->host->ranks; i++)
        free(report->statuses[i].text);
    free(report->statuses);
}

void timeout_report_set_process(struct timeout_report *report, uint32_t local_rank, pid_t pid)
{
    if (!report->statuses)
        report->statuses = allocate(report->host->ranks, sizeof *report->statuses);
    report->statuses[local_rank].process = pid;
    report->statuses[local_rank].has_ended = pid == 0;
}

void timeout_report_update(struct timeout_report *report, const struct notification *notification)
{
    const uint32_t local_rank = notification->rank - report->host->first_rank;
    if (!report->statuses || local_rank >= report->host->ranks)
        return;
    struct rank_status *status = &report->statuses[local_rank];
    const bool continues = notification->kind == NOTIFY_WAITS && status->last == NOTIFY_WAITS;
    /* A process may open a second port, and never start it. */
    if ((notification->kind == NOTIFY_OPENED && status->last != NOTIFY_NONE) ||
        (continues && strlen(status->text) > MAX_TEXT))
        return;
    char *text = text_format("%s%s%s", continues ? status->text : "", continues ? "\n" : "",
                             notification->text);
    free(status->text);
    status->text = text;
    status->last = notification->kind;
    status->process = notification->sender.pid;
}

void timeout_report_begin(struct timeout_report *report)
{
    if (report->is_sent)
        return;
    report->earliest = ppi_clock_now() + MIN_REPORT_TIME;
    report->latest = ppi_clock_now() + REPORT_TIME;
}

void timeout_report_watch(const struct timeout_report *report, struct poller *poller)
{
    poller_wake_at(poller, report->earliest ? report->earliest : report->latest);
}

static bool is_stopped(pid_t process)
{
    char path[32], line[64] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    /* The state follows the program's name, which may hold anything. */
    const char *name_end = fread(line, 1, sizeof line - 3, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    return name_end && (name_end[2] == 'T' || name_end[2] == 't');
}

static bool is_awaited(const struct rank_status *status)
{
    return status->last == NOTIFY_RUNNING && !status->has_ended && !is_stopped(status->process);
}

static const char *describe(const struct rank_status *status)
{
    if (status->has_ended)
        return "has ended";
    if (!status->process)
        return "has not been started";
    if (is_stopped(status->process))
        return "is stopped, by a signal or a debugger";
    switch (status->last) {
    case NOTIFY_NONE:
        return "is not linked with parcelport, or has not called pp_open";
    case NOTIFY_OPENED:
        return "is outside the library, and has not called pp_start";
    case NOTIFY_RUNNING:
        return "is outside the library, or in a callback";
    default:
        return status->text;
    }
}

/* Reports `count` consecutive ranks that share one text. An indented line continues the line before
 * it, and so does not name the ranks again. */
static void send_lines(const struct timeout_report *report, uint32_t local_rank, uint32_t count,
                       const char *text)
{
    const uint32_t first = report->host->first_rank + local_rank;
    char *who = count == 1 ? text_format("rank %" PRIu32 " on %s ", first, report->host->name)
                           : text_format("each of ranks %" PRIu32 "-%" PRIu32 " on %s ", first,
                                         first + count - 1, report->host->name);
    for (const char *line = text; *line;) {
        const int length = (int)strcspn(line, "\n");
        sink_printf(report->up, DIAGNOSTIC, 0, "%s%.*s", *line == ' ' ? "" : who, length, line);
        line += length + (line[length] == '\n');
    }
    free(who);
}

static void send_report(const struct timeout_report *report)
{
    for (uint32_t i = 0, count; report->statuses && i < report->host->ranks; i += count) {
        const char *text = describe(&report->statuses[i]);
        count = 1;
        while (i + count < report->host->ranks &&
               strcmp(text, describe(&report->statuses[i + count])) == 0)
            count++;
        send_lines(report, i, count, text);
    }
}

static bool is_due(struct timeout_report *report)
{
    if (!report->latest || (report->earliest && !deadline_passed(&report->earliest)))
        return false;
    for (uint32_t i = 0; report->statuses && i < report->host->ranks; i++)
        if (is_awaited(&report->statuses[i]))
            return deadline_passed(&report->latest);
    return true;
}

void timeout_report_advance(struct timeout_report *report, bool ranks_are_done)
{
    if (report->is_sent || !(ranks_are_done || is_due(report)))
        return;
    report->is_sent = true;
    if (ranks_are_done) {
        sink_printf(report->up, REPORT_DONE, 0, "every rank on %s has ended", report->host->name);
    } else {
        send_report(report);
        sink_send(report->up, &(struct message){.type = REPORT_DONE});
    }
    report->earliest = report->latest = 0;
}
