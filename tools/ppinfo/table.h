/* Text in columns, each as wide as its widest cell. */
#pragma once

#include <stddef.h>

/* A table starts as zeros, except for `columns`. */
struct table {
    size_t columns;
    char **cells;
    size_t count;
};

/* Returns a table with a heading for each word of `headings`. */
struct table table_with_headings(const char *headings);
/* Fills the next cell, row by row. */
void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Appends text to the last cell. */
void table_extend(struct table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Prints the table and frees it. An empty cell is printed as a dash. */
void table_print(struct table *table);
