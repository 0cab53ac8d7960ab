/* Writes slices and flows as events in Chrome's trace format. The formatting is done by hand,
 * because printf would take longer than the parcels that the events describe. */
#include "core/state/trace/slices.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"

/* The buffer is written at FLUSH_SIZE. SLACK holds the file's ending and one more slice, not
 * counting the slice's name. */
enum { FLUSH_SIZE = 64 * PPI_KIB, SLACK = PPI_KIB };
#define FLUSH_INTERVAL PPI_MILLISECOND

bool ppi_slices_open(struct ppi_slices *slices, const pp_port *lane, int rank)
{
    const struct ppi_actions *actions = &lane->job->actions;
    size_t longest = 0;
    for (pp_action id = 0; id < actions->count; id++)
        longest = ppi_max(longest, strlen(actions->by_id[id]->name));
    char *lines = malloc(FLUSH_SIZE + SLACK + PPI_JSON_GROWTH * longest);
    if (!lines)
        return false;
    *slices = (struct ppi_slices){.file = lane->job->trace_file,
                                  .rank = rank,
                                  .lane = lane->index,
                                  .lines = lines,
                                  .end = lines};
    pthread_mutex_init(&slices->lock, NULL);
    return true;
}

static void flush(struct ppi_slices *slices)
{
    if (slices->end > slices->lines)
        ppi_trace_file_append(slices->file, slices->lines, (size_t)(slices->end - slices->lines));
    slices->end = slices->lines;
}

void ppi_slices_write(struct ppi_slices *slices)
{
    pthread_mutex_lock(&slices->lock);
    flush(slices);
    pthread_mutex_unlock(&slices->lock);
}

void ppi_slices_close(struct ppi_slices *slices)
{
    flush(slices);
    pthread_mutex_destroy(&slices->lock);
    free(slices->lines);
}

static void add(struct ppi_slices *slices, const char *text)
{
    slices->end = stpcpy(slices->end, text);
}

static inline void add_digits(struct ppi_slices *slices, uint64_t number, unsigned base,
                              int min_digits)
{
    char digits[24], *first = digits + sizeof digits;
    for (; number > 0 || min_digits > 0; number /= base, min_digits--)
        *--first = "0123456789abcdef"[number % base];
    slices->end = mempcpy(slices->end, first, (size_t)(digits + sizeof digits - first));
}

static void add_number(struct ppi_slices *slices, const char *key, uint64_t number)
{
    add(slices, key);
    add_digits(slices, number, 10, 1);
}

static void open_event(struct ppi_slices *slices, const char *phase, uint64_t time)
{
    static _Thread_local pid_t thread;
    if (!thread)
        thread = gettid();
    add(slices, ",{\"ph\":\"");
    add(slices, phase);
    add_number(slices, "\",\"pid\":", (uint64_t)slices->rank);
    add_number(slices, ",\"tid\":", (uint64_t)thread);
    add_number(slices, ",\"ts\":", time / PPI_MICROSECOND);
    add(slices, ".");
    add_digits(slices, time % PPI_MICROSECOND, 10, 3);
}

static void write_if_due_and_unlock(struct ppi_slices *slices, uint64_t time)
{
    if (slices->end - slices->lines >= FLUSH_SIZE || time >= slices->written_at + FLUSH_INTERVAL) {
        flush(slices);
        slices->written_at = time;
    }
    pthread_mutex_unlock(&slices->lock);
}

static void add_parcel(struct ppi_slices *slices, const struct ppi_slice *slice)
{
    add_number(slices, slice->sends ? ",\"to\":" : ",\"from\":", (uint64_t)slice->peer);
    add_number(slices, ",\"bytes\":", slice->bytes);
    if (slice->status == PP_OK)
        return;
    add(slices, ",\"status\":\"");
    add(slices, pp_strerror(slice->status));
    add(slices, "\"");
}

/* A flow event follows its slice and has the same time, so that a viewer ties the two together. */
static void add_flow(struct ppi_slices *slices, const struct ppi_slice *slice)
{
    open_event(slices, slice->sends ? "s" : "f", slice->time);
    add(slices, ",\"id\":\"0x");
    add_digits(slices, slice->flow, 16, 1);
    add(slices, "\",\"cat\":\"parcel\",\"name\":\"parcel\"");
    add(slices, slice->sends ? "}\n" : ",\"bp\":\"e\"}\n");
}

void ppi_slice_begin(struct ppi_slices *slices, const struct ppi_slice *slice)
{
    pthread_mutex_lock(&slices->lock);
    open_event(slices, "B", slice->time);
    add(slices, ",\"cat\":\"");
    add(slices, slice->category);
    add(slices, "\",\"name\":\"");
    add(slices, slice->prefix ? slice->prefix : "");
    for (const char *at = slice->name; *at;)
        slices->end = ppi_json_escape(slices->end, &at);
    add_number(slices, "\",\"args\":{\"lane\":", (uint64_t)slices->lane);
    if (slice->flow || slice->status != PP_OK)
        add_parcel(slices, slice);
    add(slices, "}}\n");
    if (slice->flow)
        add_flow(slices, slice);
    write_if_due_and_unlock(slices, slice->time);
}

void ppi_slice_end(struct ppi_slices *slices, uint64_t time)
{
    pthread_mutex_lock(&slices->lock);
    open_event(slices, "E", time);
    add(slices, "}\n");
    write_if_due_and_unlock(slices, time);
}
