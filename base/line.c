/* Adds text to a line. */
#include "base/line.h"

#include <stdio.h>

void ppi_line_add(struct ppi_line *line, const char *format, ...)
{
    char *at = line->text + line->length;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(at, sizeof line->text - line->length, format, arguments);
    va_end(arguments);
    for (; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    line->length = (size_t)(at - line->text);
}
