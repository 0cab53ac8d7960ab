/* Writes log lines, and holds them back on a thread that must not run the program's handler. */
#include "base/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sigpipe.h"

const char *const ppi_log_level_names[] = {"off", "error", "warn", "info", "debug", NULL};

static void print(int rank, const char *label, const char *text)
{
    struct ppi_signal_mask mask;
    ppi_block_sigpipe(&mask);
    /* Each line takes one call, so that the lines of several threads and ranks stay whole. */
    if (rank < 0)
        fprintf(stderr, "parcelport: %s: %s\n", label, text);
    else
        fprintf(stderr, "parcelport[%d]: %s: %s\n", rank, label, text);
    ppi_unblock_sigpipe(&mask);
}

enum { MAX_POSTPONED = 1000 };

struct ppi_log_entry {
    struct ppi_log_entry *next;
    pp_log_level level;
    char text[];
};

static _Thread_local struct ppi_log_lines *postponed;

void ppi_log_postpone_to(struct ppi_log_lines *lines)
{
    postponed = lines;
}

static void postpone(struct ppi_log_lines *lines, pp_log_level level, const struct ppi_line *line)
{
    struct ppi_log_entry *entry =
        lines->count < MAX_POSTPONED ? malloc(sizeof *entry + line->length + 1) : NULL;
    if (!entry) {
        lines->dropped++;
        return;
    }
    *entry = (struct ppi_log_entry){.level = level};
    memcpy(entry->text, line->text, line->length + 1);
    *(lines->first ? &lines->last->next : &lines->first) = entry;
    lines->last = entry;
    lines->count++;
}

void ppi_log_postponed(const struct ppi_log *log, struct ppi_log_lines *lines)
{
    for (struct ppi_log_entry *entry; (entry = lines->first);) {
        lines->first = entry->next;
        ppi_log(log, entry->level, "%s", entry->text);
        free(entry);
    }
    if (lines->dropped > 0)
        ppi_log(log, PP_LOG_WARN, "%u more lines were dropped while the program made no progress",
                lines->dropped);
    *lines = (struct ppi_log_lines){0};
}

static void deliver(const struct ppi_log *log, pp_log_level level, const char *label,
                    const struct ppi_line *line)
{
    const int error = errno;
    if (log->handler && postponed)
        postpone(postponed, level, line);
    else if (log->handler)
        log->handler(level, log->rank, line->text, log->user);
    else
        print(log->rank, label, line->text);
    errno = error;
}

void ppi_log(const struct ppi_log *log, pp_log_level level, const char *format, ...)
{
    if (level > log->level)
        return;
    char text[PPI_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct ppi_line line = {0};
    ppi_line_add(&line, "%s", text);
    deliver(log, level, ppi_log_level_names[level], &line);
}

void ppi_log_stats(const struct ppi_log *log, const struct ppi_line *line)
{
    deliver(log, PP_LOG_INFO, "stats", line);
}
