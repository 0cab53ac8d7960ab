/* Adds text to a line. */
#include "base/line.h"

#include <stdio.h>

void ppi_line_add_list(struct ppi_line *line, const char *format, va_list arguments)
{
    char *at = line->text + line->length;
    vsnprintf(at, sizeof line->text - line->length, format, arguments);
    for (; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    line->length = (size_t)(at - line->text);
}

void ppi_line_add(struct ppi_line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ppi_line_add_list(line, format, arguments);
    va_end(arguments);
}
