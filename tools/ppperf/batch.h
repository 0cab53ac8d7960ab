/* A batch file: on each line, a name and then options. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct batch {
    const char *path;
    char *text; /* The lines point into this text. */
    struct line {
        size_t number;
        const char *name;
        const char *options; /* Separated only by spaces. */
    } * lines;
    size_t count;
};

/* Refuses a file that cannot be read, is not text or has no tests. The caller frees the batch, even
 * after a refusal. */
bool batch_read(const char *path, struct batch *batch);
void batch_free(struct batch *batch);
