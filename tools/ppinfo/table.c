/* Collects a table's cells, and prints them padded to their columns. */
#include "table.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memory.h"

struct table table_with_headings(const char *headings)
{
    struct table table = {0};
    for (size_t length; (length = strcspn(headings, " ")) > 0;
         headings += length + !!headings[length])
        table_add(&table, "%.*s", (int)length, headings);
    table.columns = table.count;
    return table;
}

__attribute__((format(printf, 2, 0))) static void extend(char **cell, const char *format,
                                                         va_list arguments)
{
    size_t used = *cell ? strlen(*cell) : 0;
    char *more;
    int length = vasprintf(&more, format, arguments);
    if (length < 0)
        run_out_of_memory();
    *cell = resize(*cell, used + (size_t)length + 1, 1);
    /* A control character in a name would break the table, or drive the terminal. */
    for (char *at = memcpy(*cell + used, more, (size_t)length + 1); *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    free(more);
}

void table_add(struct table *table, const char *format, ...)
{
    table->cells = resize(table->cells, table->count + 1, sizeof *table->cells);
    table->cells[table->count] = NULL;
    va_list arguments;
    va_start(arguments, format);
    extend(&table->cells[table->count++], format, arguments);
    va_end(arguments);
}

void table_extend(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    extend(&table->cells[table->count - 1], format, arguments);
    va_end(arguments);
}

void table_print(struct table *table)
{
    int *widths = allocate(table->columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++)
        if (widths[i % table->columns] < (int)strlen(table->cells[i]))
            widths[i % table->columns] = (int)strlen(table->cells[i]);
    for (size_t i = 0; i < table->count; i++) {
        const char *cell = *table->cells[i] ? table->cells[i] : "-";
        if ((i + 1) % table->columns == 0)
            puts(cell);
        else
            printf("%-*s  ", widths[i % table->columns], cell);
    }
    free(widths);
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(table->cells);
}
