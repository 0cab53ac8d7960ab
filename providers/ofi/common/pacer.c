/* Slices and schedules a link's transfers.
 *
 * The window is what the link has recently carried in a few milliseconds, so a fast link gets long
 * slices and a slow link gets a short queue. The oldest transfer and the shortest transfer take
 * turns, so a short transfer overtakes the others and no transfer starves. */
#include "providers/ofi/common/pacer.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/units.h"
#include "providers/common/descriptor.h"

/* How long the link should take to carry one window, and how long its speed is sampled for. */
#define QUEUE_TIME (2 * PPI_MILLISECOND)
#define SAMPLE_TIME (8 * PPI_MILLISECOND)

enum {
    WINDOW_UNIT = 8 * PPI_KIB, /* This keeps slices to whole pages. */
    MOST_WINDOW = 64 * PPI_MIB,
    /* A transfer of up to this size is no longer than a frame may be, and is posted at once. */
    MOST_UNPACED = 16 * PPI_KIB,
    TAIL = PPI_CACHE_LINE, /* See size_of_next_slice. */
    SLICES_PER_TRANSFER = 3,
};

struct slice {
    struct transfer *transfer; /* NULL while the slice is not posted. */
    uint64_t end;              /* The pacer's `posted` total, including this slice. */
    uint64_t posted_at;
};

struct transfer {
    struct ppi_list age_node, size_node;
    struct ppi_pacer *pacer; /* NULL once its link is closed. */
    struct ppi_operation *operation;
    struct ppi_transfer left;
    uint64_t size;
    uint32_t signal_number;
    bool has_failed;
    unsigned slice_count;
    struct slice slices[SLICES_PER_TRANSFER];
};

/* A rail only hands an operation pointer back, so a slice can stand in for an operation. The
 * pointer is tagged in its lowest bit, which is never set in the core's operations. */
static struct ppi_operation *operation_for(struct slice *slice)
{
    return (void *)((char *)slice + 1);
}

static struct slice *slice_of(const struct ppi_event *event)
{
    const bool has_operation = event->kind == PPI_EVENT_DONE || event->kind == PPI_EVENT_FAILED;
    return has_operation && (uintptr_t)event->operation % 2 == 1
               ? (void *)((char *)event->operation - 1)
               : NULL;
}

/* The target counts a link's signals, so writes with a signal must keep their order. Other writes
 * need not. */
static bool is_signal(const struct ppi_transfer *transfer)
{
    return transfer->tag != 0 && !(transfer->tag & PPI_STRIPE_TAG);
}

void ppi_pacers_init(struct ppi_pacers *pacers)
{
    pacers->transfer_count = 0;
    PPI_INIT_LISTS(&pacers->due, &pacers->failed);
}

void ppi_pacer_init(struct ppi_pacer *pacer, struct ppi_pacers *pacers, struct ppi_link *link)
{
    *pacer = (struct ppi_pacer){.pacers = pacers, .link = link, .least_delay = PPI_NEVER};
    PPI_INIT_LISTS(&pacer->due_node, &pacer->by_age, &pacer->by_size);
}

static void stop_posting(struct transfer *transfer)
{
    transfer->has_failed |= ppi_is_listed(&transfer->size_node);
    ppi_list_remove(&transfer->size_node);
}

void ppi_pacer_close(struct ppi_pacer *pacer)
{
    ppi_list_remove(&pacer->due_node);
    for (struct transfer *transfer; (transfer = ppi_list_pop(&pacer->by_age));) {
        stop_posting(transfer);
        transfer->pacer = NULL;
        if (transfer->slice_count == 0)
            ppi_list_append(&pacer->pacers->failed, &transfer->age_node);
    }
}

/* ---- Posting ---- */

static uint64_t in_flight(const struct ppi_pacer *pacer)
{
    return pacer->posted - pacer->drained;
}

static uint64_t size_of_next_slice(const struct ppi_pacer *pacer, const struct ppi_transfer *left)
{
    if (left->size > pacer->window)
        return pacer->window / 2;
    /* The last slice of an untagged write is reported only on delivery. If that slice filled the
     * window, the socket would run dry during the wait. So only the last TAIL bytes wait for
     * delivery. */
    const bool would_stall = pacer->kind->is_buffered && left->tag == 0 && left->size > TAIL &&
                             in_flight(pacer) + left->size >= pacer->window;
    return would_stall ? left->size - TAIL : left->size;
}

static bool can_post(const struct ppi_pacer *pacer, const struct transfer *transfer)
{
    if (!ppi_is_listed(&transfer->size_node) || transfer->slice_count == SLICES_PER_TRANSFER ||
        (is_signal(&transfer->left) && transfer->signal_number != pacer->signals_posted))
        return false;
    /* The last slice tells the target that all bytes are in place, so on an unordered link it waits
     * for the others. */
    return pacer->kind->is_ordered || transfer->slice_count == 0 ||
           size_of_next_slice(pacer, &transfer->left) < transfer->left.size;
}

static struct transfer *choose_transfer(const struct ppi_pacer *pacer)
{
    if (pacer->is_turn_of_oldest) {
        PPI_EACH (struct transfer, transfer, &pacer->by_age)
            if (can_post(pacer, transfer))
                return transfer;
        return NULL;
    }
    PPI_EACH_BY (struct transfer, transfer, &pacer->by_size, size_node)
        if (can_post(pacer, transfer))
            return transfer;
    return NULL;
}

/* Returns false if the link has no room. */
static bool post_slice(struct ppi_pacer *pacer, struct transfer *transfer)
{
    struct ppi_transfer *left = &transfer->left, part = *left;
    part.size = size_of_next_slice(pacer, left);
    const bool is_partial = part.size < left->size;
    part.tag = is_partial ? 0 : left->tag;
    assert(transfer->slice_count < SLICES_PER_TRANSFER);
    struct slice *slice = transfer->slices;
    while (slice->transfer)
        slice++;
    const uint64_t now = pacer->kind->now();
    if (pacer->kind->post(pacer->link, &part, operation_for(slice), is_partial) == PPI_NO_ROOM)
        return false;

    /* Idle time is left out of the sample, unless a socket buffer may have been draining
     * meanwhile. */
    if (pacer->posted == 0)
        pacer->sample_start = now;
    else if (in_flight(pacer) == 0 && !pacer->kind->is_buffered)
        pacer->sample_start += now - pacer->idle_since;
    pacer->posted += pacer->kind->is_buffered && part.size <= TAIL ? 0 : part.size;
    pacer->is_turn_of_oldest = !pacer->is_turn_of_oldest;
    *slice = (struct slice){transfer, pacer->posted, now};
    transfer->slice_count++;
    ppi_transfer_advance(left, part.size);
    if (!is_partial) {
        ppi_list_remove(&transfer->size_node);
        pacer->signals_posted += is_signal(left);
    }
    return true;
}

static void fill_window(struct ppi_pacer *pacer)
{
    ppi_list_remove(&pacer->due_node);
    for (struct transfer *transfer;
         in_flight(pacer) < pacer->window && (transfer = choose_transfer(pacer));)
        if (!post_slice(pacer, transfer)) {
            ppi_list_prepend(&pacer->pacers->due, &pacer->due_node);
            return;
        }
}

static void insert_by_size(struct ppi_pacer *pacer, struct transfer *transfer)
{
    struct ppi_list *before = pacer->by_size.previous;
    while (before != &pacer->by_size &&
           PPI_OWNER(before, struct transfer, size_node)->size > transfer->size)
        before = before->previous;
    ppi_list_prepend(before, &transfer->size_node);
}

enum ppi_outcome ppi_pacer_submit(struct ppi_pacer *pacer, const struct ppi_pacer_kind *kind,
                                  const struct ppi_transfer *whole, struct ppi_operation *operation)
{
    const bool must_wait = is_signal(whole) && pacer->signals_posted != pacer->signals_taken;
    /* Without memory for its record, a transfer is posted whole. */
    struct transfer *transfer =
        operation && (must_wait || whole->size > MOST_UNPACED) ? malloc(sizeof *transfer) : NULL;
    if (!transfer)
        return must_wait ? PPI_NO_ROOM : kind->post(pacer->link, whole, operation, false);
    assert(!pacer->kind || pacer->kind == kind);
    pacer->kind = kind;
    pacer->window = ppi_max(pacer->window, kind->least_window);
    *transfer = (struct transfer){.pacer = pacer,
                                  .operation = operation,
                                  .left = *whole,
                                  .size = whole->size,
                                  .signal_number = pacer->signals_taken};
    pacer->signals_taken += is_signal(whole);
    pacer->pacers->transfer_count++;
    ppi_list_append(&pacer->by_age, &transfer->age_node);
    insert_by_size(pacer, transfer);
    fill_window(pacer);
    return PPI_POSTED;
}

/* ---- Completions ---- */

static void note_drained(struct ppi_pacer *pacer, const struct slice *slice)
{
    if (slice->end <= pacer->drained)
        return;
    const uint64_t now = pacer->kind->now(), elapsed = now - pacer->sample_start;
    pacer->sample_bytes += slice->end - pacer->drained;
    pacer->drained = slice->end;
    pacer->idle_since = now;
    pacer->least_delay = ppi_min(pacer->least_delay, now - slice->posted_at);
    if (elapsed < SAMPLE_TIME)
        return;
    /* Where a slice is reported on delivery, the window must outlast a round trip too. */
    const uint64_t time =
        ppi_max(QUEUE_TIME, pacer->kind->is_buffered ? 0 : 2 * pacer->least_delay);
    const uint64_t carried =
        (uint64_t)((double)pacer->sample_bytes * (double)time / (double)elapsed);
    pacer->window = ppi_min(ppi_max(ppi_round_up(carried, WINDOW_UNIT), pacer->kind->least_window),
                            MOST_WINDOW);
    pacer->sample_start = now;
    pacer->sample_bytes = 0;
}

static struct ppi_event end_transfer(struct ppi_pacers *pacers, struct transfer *transfer)
{
    const struct ppi_event event = {transfer->has_failed ? PPI_EVENT_FAILED : PPI_EVENT_DONE,
                                    .operation = transfer->operation};
    assert(transfer->slice_count == 0 && pacers->transfer_count > 0);
    ppi_list_remove(&transfer->age_node);
    free(transfer);
    pacers->transfer_count--;
    return event;
}

/* Returns the slice's transfer if that has now ended, or else NULL. */
static struct transfer *end_slice(struct slice *slice, bool has_failed)
{
    struct transfer *transfer = slice->transfer;
    struct ppi_pacer *pacer = transfer->pacer;
    if (pacer) {
        note_drained(pacer, slice);
        ppi_list_move(&pacer->pacers->due, &pacer->due_node);
    }
    if (has_failed) {
        transfer->has_failed = true;
        stop_posting(transfer);
    }
    slice->transfer = NULL;
    return --transfer->slice_count == 0 && !ppi_is_listed(&transfer->size_node) ? transfer : NULL;
}

/* Removes the events of slices, and puts in an event for each transfer that has ended. Returns how
 * many events there are now. */
static int take_slices(struct ppi_pacers *pacers, struct ppi_event *events, int count)
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        struct slice *slice = slice_of(&events[i]);
        struct transfer *ended =
            slice ? end_slice(slice, events[i].kind == PPI_EVENT_FAILED) : NULL;
        if (ended)
            events[kept++] = end_transfer(pacers, ended);
        else if (!slice)
            events[kept++] = events[i];
    }
    return kept;
}

int ppi_pacers_poll_busy(struct ppi_pacers *pacers, ppi_poll_function *poll, struct ppi_rail *rail,
                         struct ppi_event *events, int most)
{
    int count = 0;
    for (struct transfer *failed; count < most && (failed = ppi_list_pop(&pacers->failed));)
        events[count++] = end_transfer(pacers, failed);
    /* The core takes a poll with no events to mean that the rail has none left. */
    for (int polled = 1; count == 0 && polled > 0;) {
        polled = poll(rail, events, most);
        count = take_slices(pacers, events, polled);
    }
    PPI_EACH (struct ppi_pacer, pacer, &pacers->due)
        fill_window(pacer);
    return count;
}
