/* Reads the ranks' files twice: for their arrows, and to copy their events with aligned times.
 * core/state/trace/trace_file.h describes their lines. */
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

/* Ranks on one host see the wall clock equally far from their own, to within this. */
#define SAME_CLOCK ((int64_t)PPI_MILLISECOND)

/* One rank's file. */
struct part {
    char *path;
    char *heading; /* Its first event, which names it. */
    const char *host;
    size_t host_length;
    int64_t ranks, wall_clock;
    int64_t began; /* By the wall clock, or 0 if it has no other event. */
    uint32_t clock;
};

/* A line that was written whole. */
struct event {
    char phase;
    const char *time_text, *rest; /* Where its time begins and ends. */
    int64_t time;
};

/* Reads the number that follows the first `key`, and returns what follows that, or NULL. */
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
    const char *point = read_field(line, key, ALIGNMENT_MOST_TIME / 1000 - 1, &whole);
    const char *rest = point && *point == '.' ? read_field(point, ".", 999, &fraction) : NULL;
    if (!rest || strncmp(line, opening, strlen(opening)) != 0 || !strstr(rest, "}\n"))
        return false;
    *event = (struct event){line[strlen(opening)], strstr(line, key) + strlen(key), rest,
                            whole * 1000 + fraction};
    return true;
}

static bool parse_heading(struct part *part)
{
    static const char key[] = "\",\"host\":\"";
    const char *at = read_field(part->heading, "\"ranks\":", INT32_MAX, &part->ranks);
    at = read_field(at, "\"wall_clock\":\"", ALIGNMENT_MOST_SHIFT, &part->wall_clock);
    const char *end = at && strncmp(at, key, strlen(key)) == 0 ? strstr(at, ",\"name\":") : NULL;
    if (!end || !strstr(end, "}\n"))
        return false;
    part->host = at;
    part->host_length = (size_t)(end - at);
    return true;
}

static bool fail_to_read(const char *path)
{
    return fail("cannot read %s: %s", path, strerror(errno));
}

static bool read_beginning(struct part *part)
{
    FILE *file = fopen(part->path, "re");
    if (!file)
        return fail_to_read(part->path);
    char *line = NULL;
    size_t room = 0, heading_room = 0;
    const bool is_trace = getline(&line, &room, file) > 0 && strcmp(line, PPI_TRACE_OPENING) == 0 &&
                          getline(&part->heading, &heading_room, file) > 0 && parse_heading(part);
    struct event first;
    if (is_trace && getline(&line, &room, file) > 0 && parse_event(line, &first))
        part->began = part->wall_clock + first.time;
    free(line);
    fclose(file);
    return is_trace || fail("%s is not a trace as PP_TRACE writes it; remove it", part->path);
}

struct merge {
    struct part *parts;
    size_t count;
    struct alignment alignment;
    /* The first event's time. A trace starts at 0, where a double tells nanoseconds apart. */
    int64_t origin;
};

static void free_part(struct part *part)
{
    free(part->path);
    free(part->heading);
}

static int is_part(const struct dirent *entry)
{
    return fnmatch("rank-+([0-9]).json", entry->d_name, FNM_EXTMATCH) == 0;
}

static bool find_parts(struct merge *merge, const char *folder)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_part, versionsort);
    if (count < 0)
        return fail_to_read(folder);
    merge->parts = allocate((size_t)count + 1, sizeof *merge->parts);
    for (; merge->count < (size_t)count; merge->count++) {
        merge->parts[merge->count].path =
            text_format("%s/%s", folder, entries[merge->count]->d_name);
        free(entries[merge->count]);
    }
    free((void *)entries);
    for (size_t i = 0; i < merge->count; i++)
        if (!read_beginning(&merge->parts[i]))
            return false;
    return count > 0 || fail("%s has no rank-N.json; run the job with PP_TRACE=%s", folder, folder);
}

/* A job replaces the files of its own ranks, and leaves those of a larger one before it. */
static void keep_latest_job(struct merge *merge)
{
    const struct part *latest = merge->parts;
    for (size_t i = 0; i < merge->count; i++)
        latest = merge->parts[i].began > latest->began ? &merge->parts[i] : latest;
    const int64_t ranks = latest->ranks;
    size_t kept = 0;
    for (size_t i = 0; i < merge->count; i++)
        if (merge->parts[i].ranks == ranks)
            merge->parts[kept++] = merge->parts[i];
        else
            free_part(&merge->parts[i]);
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

static bool share_clock(const struct part *a, const struct part *b)
{
    return a->host_length == b->host_length && memcmp(a->host, b->host, a->host_length) == 0 &&
           a->wall_clock > b->wall_clock - SAME_CLOCK && a->wall_clock < b->wall_clock + SAME_CLOCK;
}

static void find_clocks(struct merge *merge)
{
    const struct part *end = merge->parts + merge->count;
    for (struct part *part = merge->parts; part < end; part++) {
        const struct part *twin = merge->parts;
        while (!share_clock(twin, part))
            twin++;
        part->clock =
            twin < part ? twin->clock : alignment_add_clock(&merge->alignment, part->wall_clock);
    }
}

typedef void (*event_taker)(struct merge *merge, const struct part *part, const char *line,
                            const struct event *event);

static void survey_event(struct merge *merge, const struct part *part, const char *line,
                         const struct event *event)
{
    (void)line;
    const int64_t time = alignment_map(&merge->alignment, part->clock, event->time);
    merge->origin = time < merge->origin ? time : merge->origin;
    static const char key[] = ",\"id\":\"";
    if (strncmp(event->rest, key, strlen(key)) == 0)
        alignment_add_end(&merge->alignment,
                          (struct arrow_end){strtoull(event->rest + strlen(key), NULL, 16),
                                             event->time, part->clock, event->phase == 's'});
}

static void copy_event(struct merge *merge, const struct part *part, const char *line,
                       const struct event *event)
{
    const int64_t time = alignment_map(&merge->alignment, part->clock, event->time) - merge->origin;
    printf("%.*s%" PRId64 ".%03d%s", (int)(event->time_text - line), line, time / 1000,
           (int)(time % 1000), event->rest);
}

/* A rank that was killed in the middle of a write leaves half a line, which is skipped. */
static bool read_events(struct merge *merge, event_taker take)
{
    for (const struct part *part = merge->parts; part < merge->parts + merge->count; part++) {
        FILE *file = fopen(part->path, "re");
        if (!file)
            return fail_to_read(part->path);
        char *line = NULL;
        struct event event;
        for (size_t room = 0; getline(&line, &room, file) > 0;)
            if (parse_event(line, &event))
                take(merge, part, line, &event);
        const bool is_whole = !ferror(file) || fail_to_read(part->path);
        free(line);
        fclose(file);
        if (!is_whole)
            return false;
    }
    return true;
}

static bool write_trace(struct merge *merge)
{
    keep_latest_job(merge);
    find_clocks(merge);
    if (!read_events(merge, survey_event))
        return false;
    alignment_solve(&merge->alignment);
    fputs(PPI_TRACE_OPENING, stdout);
    for (size_t i = 0; i < merge->count; i++)
        printf("%s%s", i > 0 ? "," : "", merge->parts[i].heading);
    if (!read_events(merge, copy_event))
        return false;
    fputs(PPI_TRACE_ENDING, stdout);
    return true;
}

bool merge_trace(const char *folder)
{
    struct merge merge = {.origin = INT64_MAX};
    const bool is_done = find_parts(&merge, folder) && write_trace(&merge);
    for (size_t i = 0; i < merge.count; i++)
        free_part(&merge.parts[i]);
    free(merge.parts);
    alignment_free(&merge.alignment);
    return is_done;
}
