/* Keeps each rank's last word, and at the timeout turns those into notes for the user. */
#include "tools/pprun/daemon/timeout_report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/pprun/tree/channel.h"
#include "tools/pprun/util/system.h"

/* A rank's other lanes get this long to follow its first. */
#define SHORTEST_CALL (100 * PPI_MILLISECOND)
enum { MOST_TEXT = 64 << 10 };

struct answer {
    pid_t process; /* The rank's, or the one in it that last spoke. */
    bool has_ended;
    enum notification_kind last; /* NOTICE_JUNK until it has spoken. */
    char *text;
};

void timeout_report_init(struct timeout_report *report, const struct host *host, struct sink up)
{
    *report = (struct timeout_report){.host = host, .up = up};
}

void timeout_report_free(struct timeout_report *report)
{
    for (uint32_t i = 0; report->answers && i < report->host->ranks; i++)
        free(report->answers[i].text);
    free(report->answers);
}

void timeout_report_set_process(struct timeout_report *report, uint32_t local_rank, pid_t pid)
{
    if (!report->answers)
        report->answers = allocate(report->host->ranks, sizeof *report->answers);
    report->answers[local_rank].process = pid;
    report->answers[local_rank].has_ended = pid == 0;
}

void timeout_report_update(struct timeout_report *report, const struct notification *notification)
{
    const uint32_t local_rank = notification->rank - report->host->first_rank;
    if (!report->answers || local_rank >= report->host->ranks)
        return;
    struct answer *answer = &report->answers[local_rank];
    const bool goes_on = notification->kind == NOTIFY_WAITS && answer->last == NOTIFY_WAITS;
    /* A process may open a second port, and never start it. */
    if ((notification->kind == NOTIFY_OPENED && answer->last != NOTIFY_NONE) ||
        (goes_on && strlen(answer->text) > MOST_TEXT))
        return;
    char *text =
        text_format("%s%s%s", goes_on ? answer->text : "", goes_on ? "\n" : "", notification->text);
    free(answer->text);
    answer->text = text;
    answer->last = notification->kind;
    answer->process = notification->sender;
}

void timeout_report_begin(struct timeout_report *report)
{
    if (report->is_over)
        return;
    report->earliest = ppi_clock_now() + SHORTEST_CALL;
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

static bool is_awaited(const struct answer *answer)
{
    return answer->last == NOTIFY_RUNNING && !answer->has_ended && !is_stopped(answer->process);
}

static const char *describe(const struct answer *answer)
{
    if (answer->has_ended)
        return "has ended";
    if (!answer->process)
        return "has not been started";
    if (is_stopped(answer->process))
        return "is stopped, by a signal or a debugger";
    switch (answer->last) {
    case NOTIFY_NONE:
        return "is not linked with parcelport, or has not called pp_open";
    case NOTIFY_OPENED:
        return "is outside the library, and has not called pp_start";
    case NOTIFY_RUNNING:
        return "is outside the library, or in a callback";
    default:
        return answer->text;
    }
}

/* Of `count` ranks that do the same. An indented line goes on from the one before. */
static void say(const struct timeout_report *report, uint32_t local_rank, uint32_t count,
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

static void say_all(const struct timeout_report *report)
{
    for (uint32_t i = 0, count; report->answers && i < report->host->ranks; i += count) {
        const char *text = describe(&report->answers[i]);
        count = 1;
        while (i + count < report->host->ranks &&
               strcmp(text, describe(&report->answers[i + count])) == 0)
            count++;
        say(report, i, count, text);
    }
}

static bool is_due(struct timeout_report *report)
{
    if (!report->latest || (report->earliest && !deadline_passed(&report->earliest)))
        return false;
    for (uint32_t i = 0; report->answers && i < report->host->ranks; i++)
        if (is_awaited(&report->answers[i]))
            return deadline_passed(&report->latest);
    return true;
}

void timeout_report_advance(struct timeout_report *report, bool ranks_are_done)
{
    if (report->is_over || !(ranks_are_done || is_due(report)))
        return;
    report->is_over = true;
    if (ranks_are_done) {
        sink_printf(report->up, REPORT_DONE, 0, "every rank on %s has ended", report->host->name);
    } else {
        say_all(report);
        report->up.deliver(report->up.context, &(struct message){.type = REPORT_DONE});
    }
    report->earliest = report->latest = 0;
}
