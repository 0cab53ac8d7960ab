/* Cuts a batch file into its lines, without their comments. */
#include "batch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"

enum { MOST_FILE_SIZE = 4 << 20 };

static bool read_text(struct batch *batch)
{
    FILE *file = fopen(batch->path, "re");
    batch->text = file ? malloc(MOST_FILE_SIZE + 1) : NULL;
    const size_t size = batch->text ? fread(batch->text, 1, MOST_FILE_SIZE + 1, file) : 0;
    const int error = errno;
    const bool is_read = batch->text && !ferror(file);
    if (file)
        fclose(file);
    if (!is_read)
        return refuse("cannot read the batch file %s: %s", batch->path, strerror(error));
    if (memchr(batch->text, '\0', size))
        return refuse("the batch file %s is not plain text; save it as UTF-8", batch->path);
    if (size > MOST_FILE_SIZE)
        return refuse("the batch file %s is over %d MiB", batch->path, MOST_FILE_SIZE >> 20);
    batch->text[size] = '\0';
    return true;
}

/* Files that were concatenated may have a byte-order mark anywhere, and text from a web page may
 * have no-break spaces. DOS ends a file with ^Z. */
static void turn_blanks_to_spaces(char *text)
{
    static const char *const blanks[] = {"\t", "\v", "\f", "\x1a", "\xef\xbb\xbf", "\xc2\xa0"};
    for (char *at = text; *at; at++)
        for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++)
            if (*at == *blanks[i] && strncmp(at, blanks[i], strlen(blanks[i])) == 0)
                memset(at, ' ', strlen(blanks[i]));
}

/* Terminates the line that starts at `*rest`, and returns that line. */
static char *cut_line(char **rest)
{
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    *end = '\0';
    return line;
}

static bool add_line(struct batch *batch, size_t number, char *text)
{
    char *name = text + strspn(text, " "), *comment = strstr(name, " #");
    if (!*name || *name == '#')
        return true;
    if (comment)
        *comment = '\0';
    char *options = name + strcspn(name, " ");
    if (*options)
        *options++ = '\0';

    const bool is_full = (batch->count & (batch->count - 1)) == 0;
    if (is_full) {
        struct line *lines = reallocarray(batch->lines, 2 * batch->count + 1, sizeof *lines);
        if (!lines)
            return refuse("out of memory");
        batch->lines = lines;
    }
    batch->lines[batch->count++] = (struct line){number, name, options};
    return true;
}

bool batch_read(const char *path, struct batch *batch)
{
    *batch = (struct batch){.path = path};
    if (!read_text(batch))
        return false;
    turn_blanks_to_spaces(batch->text);
    size_t number = 1;
    for (char *rest = batch->text; *rest; number++)
        if (!add_line(batch, number, cut_line(&rest)))
            return false;
    return batch->count > 0 || refuse("the batch file %s has no tests", path);
}

void batch_free(struct batch *batch)
{
    free(batch->lines);
    free(batch->text);
}
