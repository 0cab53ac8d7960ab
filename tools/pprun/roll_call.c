/* Keeps each rank's last word, and at the timeout turns those into notes for the user. */
#include "roll_call.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "channel.h"
#include "system.h"

/* A rank's other lanes get this long to follow its first. */
#define SHORTEST_CALL (100 * PPI_MILLISECOND)
enum { MOST_TEXT = 64 << 10 };

struct answer {
    pid_t process; /* The rank's, or the one in it that last spoke. */
    bool has_ended;
    enum notice_kind last; /* NOTICE_JUNK until it has spoken. */
    char *text;
};

void roll_call_init(struct roll_call *call, const struct host *host, struct sink up)
{
    *call = (struct roll_call){.host = host, .up = up};
}

void roll_call_free(struct roll_call *call)
{
    for (uint32_t i = 0; call->answers && i < call->host->ranks; i++)
        free(call->answers[i].text);
    free(call->answers);
}

void roll_call_note_process(struct roll_call *call, uint32_t local_rank, pid_t pid)
{
    if (!call->answers)
        call->answers = allocate(call->host->ranks, sizeof *call->answers);
    call->answers[local_rank].process = pid;
    call->answers[local_rank].has_ended = pid == 0;
}

void roll_call_take(struct roll_call *call, const struct notice *notice)
{
    const uint32_t local_rank = notice->rank - call->host->first_rank;
    if (!call->answers || local_rank >= call->host->ranks)
        return;
    struct answer *answer = &call->answers[local_rank];
    const bool goes_on = notice->kind == NOTICE_WAITS && answer->last == NOTICE_WAITS;
    /* A process may open a second port, and never start it. */
    if ((notice->kind == NOTICE_OPENED && answer->last != NOTICE_JUNK) ||
        (goes_on && strlen(answer->text) > MOST_TEXT))
        return;
    char *text =
        text_format("%s%s%s", goes_on ? answer->text : "", goes_on ? "\n" : "", notice->text);
    free(answer->text);
    answer->text = text;
    answer->last = notice->kind;
    answer->process = notice->sender;
}

void roll_call_begin(struct roll_call *call)
{
    if (call->is_over)
        return;
    call->earliest = ppi_clock_now() + SHORTEST_CALL;
    call->latest = ppi_clock_now() + ROLL_CALL_TIME;
}

void roll_call_watch(const struct roll_call *call, struct poller *poller)
{
    poller_wake_at(poller, call->earliest ? call->earliest : call->latest);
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
    return answer->last == NOTICE_RUNNING && !answer->has_ended && !is_stopped(answer->process);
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
    case NOTICE_JUNK:
        return "is not linked with parcelport, or has not called pp_open";
    case NOTICE_OPENED:
        return "is outside the library, and has not called pp_start";
    case NOTICE_RUNNING:
        return "is outside the library, or in a callback";
    default:
        return answer->text;
    }
}

/* Of `count` ranks that do the same. An indented line goes on from the one before. */
static void say(const struct roll_call *call, uint32_t local_rank, uint32_t count, const char *text)
{
    const uint32_t first = call->host->first_rank + local_rank;
    char *who = count == 1 ? text_format("rank %" PRIu32 " on %s ", first, call->host->name)
                           : text_format("each of ranks %" PRIu32 "-%" PRIu32 " on %s ", first,
                                         first + count - 1, call->host->name);
    for (const char *line = text; *line;) {
        const int length = (int)strcspn(line, "\n");
        sink_say(call->up, NOTE, 0, "%s%.*s", *line == ' ' ? "" : who, length, line);
        line += length + (line[length] == '\n');
    }
    free(who);
}

static void say_all(const struct roll_call *call)
{
    for (uint32_t i = 0, count; call->answers && i < call->host->ranks; i += count) {
        const char *text = describe(&call->answers[i]);
        count = 1;
        while (i + count < call->host->ranks &&
               strcmp(text, describe(&call->answers[i + count])) == 0)
            count++;
        say(call, i, count, text);
    }
}

static bool is_due(struct roll_call *call)
{
    if (!call->latest || (call->earliest && !deadline_passed(&call->earliest)))
        return false;
    for (uint32_t i = 0; call->answers && i < call->host->ranks; i++)
        if (is_awaited(&call->answers[i]))
            return deadline_passed(&call->latest);
    return true;
}

void roll_call_advance(struct roll_call *call, bool ranks_are_done)
{
    if (call->is_over || !(ranks_are_done || is_due(call)))
        return;
    call->is_over = true;
    if (ranks_are_done) {
        sink_say(call->up, ROLL_CALLED, 0, "every rank on %s has ended", call->host->name);
    } else {
        say_all(call);
        call->up.deliver(call->up.context, &(struct message){.type = ROLL_CALLED});
    }
    call->earliest = call->latest = 0;
}
