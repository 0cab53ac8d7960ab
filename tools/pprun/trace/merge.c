/* Reads the ranks' files twice: first to synchronise their clocks, and then to copy their events
 * with corrected times. core/state/trace/trace_file.h describes the files' lines. */
#include "tools/pprun/trace/merge.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/state/trace/trace_file.h"
#include "tools/pprun/trace/clock_sync.h"
#include "tools/pprun/util/system.h"

/* Ranks that share a monotonic clock record the same offset of the wall clock, to within this. */
#define SAME_CLOCK ((int64_t)PPI_MILLISECOND)

/* One rank's file. */
struct rank_file {
    char *path;
    char *header; /* The first event, which names the rank and its host. */
    const char *host;
    size_t host_length;
    int64_t ranks;      /* The size of the job. */
    int64_t wall_clock; /* The wall clock's offset from the clock of the events. */
    int64_t began; /* The wall-clock time of the event after the header, or 0 if there is none. */
    uint32_t clock;
};

/* A line that was written whole. */
struct event {
    char phase;
    const char *time_text, *rest; /* Where the time begins and ends in the line. */
    int64_t time;
};

/* Parses the number after the first `key`. Returns the text after the number, or NULL. */
static const char *read_field(const char *text, const char *key, int64_t most, int64_t *number)
{
    const char *found = text ? strstr(text, key) : NULL;
    if (!found)
        return NULL;
    char *end;
    *number = strtoll(found + strlen(key), &end, 10);
    return end > found + strlen(key) && *number >= 0 && *number <= most ? end : NULL;
}

static bool parse_event(const char *line, struct event *event)
{
    static const char opening[] = ",{\"ph\":\"", key[] = ",\"ts\":";
    int64_t whole, fraction;
    const char *point = read_field(line, key, CLOCK_SYNC_MAX_TIME / 1000 - 1, &whole);
    const char *rest = point && *point == '.' ? read_field(point, ".", 999, &fraction) : NULL;
    if (!rest || strncmp(line, opening, strlen(opening)) != 0 || !strstr(rest, "}\n"))
        return false;
    *event = (struct event){line[strlen(opening)], strstr(line, key) + strlen(key), rest,
                            whole * 1000 + fraction};
    return true;
}

static bool parse_header(struct rank_file *file)
{
    static const char key[] = "\",\"host\":\"";
    const char *at = read_field(file->header, "\"ranks\":", INT32_MAX, &file->ranks);
    at = read_field(at, "\"wall_clock\":\"", CLOCK_SYNC_MAX_OFFSET, &file->wall_clock);
    const char *end = at && strncmp(at, key, strlen(key)) == 0 ? strstr(at, ",\"name\":") : NULL;
    if (!end || !strstr(end, "}\n"))
        return false;
    file->host = at;
    file->host_length = (size_t)(end - at);
    return true;
}

static bool fail_to_read(const char *path)
{
    return fail("cannot read %s: %s", path, strerror(errno));
}

static bool read_beginning(struct rank_file *file)
{
    FILE *stream = fopen(file->path, "re");
    if (!stream)
        return fail_to_read(file->path);
    char *line = NULL;
    size_t room = 0, header_room = 0;
    const bool is_trace = getline(&line, &room, stream) > 0 &&
                          strcmp(line, PPI_TRACE_OPENING) == 0 &&
                          getline(&file->header, &header_room, stream) > 0 && parse_header(file);
    struct event first;
    if (is_trace && getline(&line, &room, stream) > 0 && parse_event(line, &first))
        file->began = file->wall_clock + first.time;
    free(line);
    fclose(stream);
    return is_trace || fail("%s is not a trace as PP_TRACE writes it; remove it", file->path);
}

struct merge {
    struct rank_file *files;
    size_t count;
    struct clock_sync sync;
    /* The first event's time. A trace starts at 0, where a double tells nanoseconds apart. */
    int64_t origin;
};

static void free_file(struct rank_file *file)
{
    free(file->path);
    free(file->header);
}

static int is_rank_file(const struct dirent *entry)
{
    return fnmatch("rank-+([0-9]).json", entry->d_name, FNM_EXTMATCH) == 0;
}

static bool find_files(struct merge *merge, const char *folder)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_rank_file, versionsort);
    if (count < 0)
        return fail_to_read(folder);
    merge->files = allocate((size_t)count + 1, sizeof *merge->files);
    for (; merge->count < (size_t)count; merge->count++) {
        merge->files[merge->count].path =
            text_format("%s/%s", folder, entries[merge->count]->d_name);
        free(entries[merge->count]);
    }
    free((void *)entries);
    for (size_t i = 0; i < merge->count; i++)
        if (!read_beginning(&merge->files[i]))
            return false;
    return count > 0 || fail("%s has no rank-N.json; run the job with PP_TRACE=%s", folder, folder);
}

/* A job replaces only the files of its own ranks, so a larger, earlier job leaves some behind. */
static void keep_latest_job(struct merge *merge)
{
    const struct rank_file *latest = merge->files;
    for (size_t i = 0; i < merge->count; i++)
        latest = merge->files[i].began > latest->began ? &merge->files[i] : latest;
    const int64_t ranks = latest->ranks;
    size_t kept = 0;
    for (size_t i = 0; i < merge->count; i++)
        if (merge->files[i].ranks == ranks)
            merge->files[kept++] = merge->files[i];
        else
            free_file(&merge->files[i]);
    if (kept < merge->count)
        fprintf(stderr, "pprun: leaving out %zu of the files, which are of an earlier job\n",
                merge->count - kept);
    if ((int64_t)kept < ranks)
        fprintf(stderr,
                "pprun: only %zu of the %" PRId64 " ranks have a file here; copy the others from "
                "their hosts\n",
                kept, ranks);
    merge->count = kept;
}

static bool share_clock(const struct rank_file *a, const struct rank_file *b)
{
    return a->host_length == b->host_length && memcmp(a->host, b->host, a->host_length) == 0 &&
           a->wall_clock > b->wall_clock - SAME_CLOCK && a->wall_clock < b->wall_clock + SAME_CLOCK;
}

static void find_clocks(struct merge *merge)
{
    const struct rank_file *end = merge->files + merge->count;
    for (struct rank_file *file = merge->files; file < end; file++) {
        const struct rank_file *match = merge->files;
        while (!share_clock(match, file))
            match++;
        file->clock =
            match < file ? match->clock : clock_sync_add_clock(&merge->sync, file->wall_clock);
    }
}

typedef void (*event_handler)(struct merge *merge, const struct rank_file *file, const char *line,
                              const struct event *event);

static void collect_event(struct merge *merge, const struct rank_file *file, const char *line,
                          const struct event *event)
{
    (void)line;
    const int64_t time = clock_sync_map(&merge->sync, file->clock, event->time);
    merge->origin = time < merge->origin ? time : merge->origin;
    static const char key[] = ",\"id\":\"";
    if (strncmp(event->rest, key, strlen(key)) == 0)
        clock_sync_add_flow_event(
            &merge->sync, (struct flow_event){strtoull(event->rest + strlen(key), NULL, 16),
                                              event->time, file->clock, event->phase == 's'});
}

static void copy_event(struct merge *merge, const struct rank_file *file, const char *line,
                       const struct event *event)
{
    const int64_t time = clock_sync_map(&merge->sync, file->clock, event->time) - merge->origin;
    printf("%.*s%" PRId64 ".%03d%s", (int)(event->time_text - line), line, time / 1000,
           (int)(time % 1000), event->rest);
}

/* A rank that was killed in the middle of a write leaves half a line, which is skipped. */
static bool read_events(struct merge *merge, event_handler handle)
{
    for (const struct rank_file *file = merge->files; file < merge->files + merge->count; file++) {
        FILE *stream = fopen(file->path, "re");
        if (!stream)
            return fail_to_read(file->path);
        char *line = NULL;
        struct event event;
        for (size_t room = 0; getline(&line, &room, stream) > 0;)
            if (parse_event(line, &event))
                handle(merge, file, line, &event);
        const bool is_whole = !ferror(stream) || fail_to_read(file->path);
        free(line);
        fclose(stream);
        if (!is_whole)
            return false;
    }
    return true;
}

static bool write_trace(struct merge *merge)
{
    keep_latest_job(merge);
    find_clocks(merge);
    if (!read_events(merge, collect_event))
        return false;
    clock_sync_solve(&merge->sync);
    fputs(PPI_TRACE_OPENING, stdout);
    for (size_t i = 0; i < merge->count; i++)
        printf("%s%s", i > 0 ? "," : "", merge->files[i].header);
    if (!read_events(merge, copy_event))
        return false;
    fputs(PPI_TRACE_ENDING, stdout);
    return true;
}

bool merge_trace(const char *folder)
{
    struct merge merge = {.origin = INT64_MAX};
    const bool is_done = find_files(&merge, folder) && write_trace(&merge);
    for (size_t i = 0; i < merge.count; i++)
        free_file(&merge.files[i]);
    free(merge.files);
    clock_sync_free(&merge.sync);
    return is_done;
}
