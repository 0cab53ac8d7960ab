/* Writes the log. */
#include "core/observing/log.h"

#include <errno.h>
#include <stdio.h>

#include "core/observing/muffle.h"

const char *const ppi_log_level_names[] = {"off", "error", "warn", "info", "debug", NULL};

static void print(int rank, const char *label, const char *text)
{
    struct ppi_muffle muffle;
    ppi_muffle_begin(&muffle);
    /* One call a line, so that the lines of several threads and ranks stay whole. */
    if (rank < 0)
        fprintf(stderr, "parcelport: %s: %s\n", label, text);
    else
        fprintf(stderr, "parcelport[%d]: %s: %s\n", rank, label, text);
    ppi_muffle_end(&muffle);
}

static void deliver(const struct ppi_log *log, pp_log_level level, const char *label,
                    const struct ppi_line *line)
{
    const int error = errno;
    if (log->handler)
        log->handler(level, log->rank, line->text, log->user);
    else
        print(log->rank, label, line->text);
    errno = error;
}

void ppi_log(const struct ppi_log *log, pp_log_level level, const char *format, ...)
{
    if (level > log->level)
        return;
    struct ppi_line line = {0};
    va_list arguments;
    va_start(arguments, format);
    ppi_line_add_list(&line, format, arguments);
    va_end(arguments);
    deliver(log, level, ppi_log_level_names[level], &line);
}

void ppi_log_stats(const struct ppi_log *log, const struct ppi_line *line)
{
    deliver(log, PP_LOG_INFO, "stats", line);
}
