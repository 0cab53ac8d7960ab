/* Text in columns, each as wide as its widest cell. */
#ifndef PPINFO_TABLE_H
#define PPINFO_TABLE_H

#include <stddef.h>

/* It starts out zeroed, but for `columns`. */
struct table {
    size_t columns;
    char **cells;
    size_t count;
};

/* With a column for each of the words. */
struct table table_with_heads(const char *heads);
/* Fills the next cell, row by row. */
void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Adds to the last cell. */
void table_extend(struct table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Prints it and frees it. An empty cell shows as a dash. */
void table_print(struct table *table);

#endif
