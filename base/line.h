/* A line of text for a person, put together from parts. */
#pragma once

#include <stdarg.h>

#include "base/error.h"

/* Room for the lines in which a rank explains what one of its lanes is waiting for. */
enum { PPI_EXPLANATION_SIZE = 12 * PPI_ERROR_SIZE };

/* A line starts as zeros. */
struct ppi_line {
    size_t length;
    char text[PPI_ERROR_SIZE];
};

/* Appends text, and drops what does not fit. A control character becomes '?', so that no name can
 * break the line or send a command to a terminal. */
void ppi_line_add(struct ppi_line *line, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns the plural ending for an English noun with this count. */
static inline const char *ppi_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
