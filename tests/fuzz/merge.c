/* The folder of a trace, for pprun --merge-trace. Each file ends at a form feed. Counts the events
 * that are printed. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/state/trace/trace_file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/wrap.h"
#include "tools/pprun/trace/merge.h"

#define PATH_START "fuzzed/rank-"
enum { MOST_FILES = 4 };

static struct input files[MOST_FILES];
static int file_count;

WRAP(scandir);
WRAP(fopen);

int wrapped_scandir(const char *folder, struct dirent ***entries,
                    int (*is_wanted)(const struct dirent *),
                    int (*compare)(const struct dirent **, const struct dirent **))
{
    (void)folder, (void)compare;
    *entries = (struct dirent **)allocate_exactly(MOST_FILES * sizeof(struct dirent *));
    for (int i = 0; i < file_count; i++) {
        struct dirent *entry = (*entries)[i] = allocate_exactly(sizeof *entry);
        snprintf(entry->d_name, sizeof entry->d_name, "rank-%d.json", i);
        require(is_wanted(entry));
    }
    return file_count;
}

FILE *wrapped_fopen(const char *path, const char *mode)
{
    if (strncmp(path, PATH_START, strlen(PATH_START)) != 0)
        return real_fopen(path, mode);
    struct input file = files[path[strlen(PATH_START)] - '0'];
    return real_fopen(take_file(&file), mode);
}

/* Returns what it printed, or NULL if it failed. glibc lets a program set the standard streams. */
static char *merge_in_memory(void)
{
    FILE *const real_stdout = stdout, *const real_stderr = stderr;
    char *output, *warnings;
    size_t output_size, warnings_size;
    stdout = open_memstream(&output, &output_size);
    stderr = open_memstream(&warnings, &warnings_size);
    const bool is_done = merge_trace("fuzzed");
    fclose(stdout);
    fclose(stderr);
    stdout = real_stdout;
    stderr = real_stderr;
    free(warnings);
    if (is_done)
        return output;
    require(output_size == 0);
    free(output);
    return NULL;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    for (file_count = 0; file_count < MOST_FILES && input.left > 0; take_byte(&input)) {
        const uint8_t *end = memchr(input.at, '\f', input.left);
        files[file_count++] = take_part(&input, end ? (size_t)(end - input.at) : input.left);
    }
    char *output = merge_in_memory();
    if (!output)
        return refused();
    require(strncmp(output, PPI_TRACE_OPENING, strlen(PPI_TRACE_OPENING)) == 0);
    int events = 0;
    const char *line = output + strlen(PPI_TRACE_OPENING);
    for (const char *end; (end = strchr(line, '\n')) && end[1] != '\0'; line = end + 1, events++)
        require(end[-1] == '}');
    require(strcmp(line, PPI_TRACE_ENDING) == 0);
    free(output);
    return events;
}

static void put_heading(int ranks, const char *host, const char *wall_clock)
{
    char text[256];
    snprintf(text, sizeof text,
             PPI_TRACE_OPENING "{\"ph\":\"M\",\"args\":{\"ranks\":%d,\"wall_clock\":\"%s\","
                               "\"host\":\"%s\",\"name\":\"a rank\"}}\n",
             ranks, wall_clock, host);
    put_text(text);
}

static void put_arrow_end(char phase, const char *microseconds, int id)
{
    char text[128];
    snprintf(text, sizeof text, ",{\"ph\":\"%c\",\"ts\":%s.500,\"id\":\"0x%x\"}\n", phase,
             microseconds, id);
    put_text(text);
}

void fuzz_seeds(void)
{
    put_heading(2, "a", "1700000000000000000");
    put_arrow_end('s', "10", 1);
    put_arrow_end('f', "30", 2);
    put_text(PPI_TRACE_ENDING "\f");
    put_heading(2, "b", "1600000000000000000");
    put_arrow_end('f', "5", 1);
    put_arrow_end('s', "6", 2);
    put_text(",{\"ph\":\"E\",\"ts\":7.000}\n,{\"ph\":\"B\",\"ts\":8.0\f");
    put_heading(3, "b", "0");
    seed("two_hosts_and_an_earlier_job", 7);

    /* Each arrow asks for the largest jump that there can be. */
    for (int rank = 0; rank < MOST_FILES; rank++) {
        put_heading(MOST_FILES, (char[]){(char)('a' + rank), '\0'}, "4611686018427387904");
        put_arrow_end('f', "0", rank);
        put_arrow_end('s', "1152921504606845", (rank + 1) % MOST_FILES);
        put_text("\f");
    }
    seed("circle_of_jumps", 3 * MOST_FILES);

    put_text(PPI_TRACE_OPENING PPI_TRACE_ENDING);
    seed("no_heading", REFUSED);
}
