/* Writes the log. */
#include "core/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/error.h"

const char *const ppi_log_level_names[] = {"off", "error", "warn", "info", "debug", NULL};

void ppi_log(const struct ppi_log *log, enum ppi_log_level level, const char *format, ...)
{
    if (level > log->level)
        return;

    char sentence[PPI_SENTENCE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);

    /* One call a line, so that the lines of several threads and ranks stay whole. */
    const char *name = ppi_log_level_names[level];
    if (log->rank < 0)
        fprintf(stderr, "parcelport: %s: %s\n", name, sentence);
    else
        fprintf(stderr, "parcelport[%d]: %s: %s\n", log->rank, name, sentence);
}
