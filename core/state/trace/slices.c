/* Writes slices and arrows as events of Chrome's trace format. printf would take longer than the
 * parcels that they describe. */
#include "core/state/trace/slices.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"

/* The second is what one slice's lines and the file's ending need, but for its name. */
enum { FULL = 64 * PPI_KIB, SLACK = PPI_KIB };
#define LONGEST_HOLD PPI_MILLISECOND

bool ppi_slices_open(struct ppi_slices *slices, const pp_port *lane, int rank)
{
    const struct ppi_actions *actions = &lane->job->actions;
    size_t longest = 0;
    for (pp_action id = 0; id < actions->count; id++)
        longest = ppi_max(longest, strlen(actions->by_id[id]->name));
    char *lines = malloc(FULL + SLACK + PPI_JSON_GROWTH * longest);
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

static void write_held(struct ppi_slices *slices)
{
    if (slices->end > slices->lines)
        ppi_trace_file_append(slices->file, slices->lines, (size_t)(slices->end - slices->lines));
    slices->end = slices->lines;
}

void ppi_slices_write(struct ppi_slices *slices)
{
    pthread_mutex_lock(&slices->lock);
    write_held(slices);
    pthread_mutex_unlock(&slices->lock);
}

void ppi_slices_close(struct ppi_slices *slices)
{
    write_held(slices);
    pthread_mutex_destroy(&slices->lock);
    free(slices->lines);
}

static void add(struct ppi_slices *slices, const char *text)
{
    slices->end = stpcpy(slices->end, text);
}

static inline void add_digits(struct ppi_slices *slices, uint64_t number, unsigned base, int least)
{
    char digits[24], *first = digits + sizeof digits;
    for (; number > 0 || least > 0; number /= base, least--)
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
    if (slices->end - slices->lines >= FULL || time >= slices->written_at + LONGEST_HOLD) {
        write_held(slices);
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

/* It has the time of its slice, and follows it, so a viewer ties the two together. */
static void add_arrow(struct ppi_slices *slices, const struct ppi_slice *slice)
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
        add_arrow(slices, slice);
    write_if_due_and_unlock(slices, slice->time);
}

void ppi_slice_end(struct ppi_slices *slices, uint64_t time)
{
    pthread_mutex_lock(&slices->lock);
    open_event(slices, "E", time);
    add(slices, "}\n");
    write_if_due_and_unlock(slices, time);
}
