/* Drives the rails through one round of trials. */
#include "trial.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "core/state/job.h"
#include "memory.h"
#include "system/clock.h"

enum { MOST_EVENTS = 16, IDLE_SLEEP_MS = 5 };

bool is_connector(const struct round *round, const struct trial *trial)
{
    return (round->lane->job->rank < trial->rank) == round->lower_connects;
}

static int compare(const void *first, const void *second)
{
    const struct trial *a = first, *b = second;
    return a->rank != b->rank ? a->rank - b->rank : a->route - b->route;
}

static struct trial *find(const struct round *round, const struct ppi_rail *rail, uint32_t rank,
                          uint32_t route)
{
    const struct trial key = {.rank = (int)(rank % PPI_MAX_RANKS), .route = (uint16_t)route};
    struct trial *trial = bsearch(&key, round->trials, round->count, sizeof key, compare);
    return trial && trial->rail == rail ? trial : NULL;
}

static void fail(struct trial *trial, const char *reason)
{
    if (trial->step != STEP_DONE)
        snprintf(trial->failure, sizeof trial->failure, "%.*s", TRIAL_REASON_SIZE - 1, reason);
    trial->step = STEP_DONE;
}

static void attach_link(struct trial *trial, struct ppi_link *link)
{
    trial->link = link;
    trial->is_up = link->is_up;
    /* A provider only stores this pointer, and the core never sees the link. */
    link->route = (struct ppi_route *)trial;
}

static void close_link(struct trial *trial)
{
    if (trial->link)
        trial->rail->ops->close(trial->link);
    trial->link = NULL;
    trial->is_up = false;
}

/* The frame is the largest that the rail carries, so that it finds a switch whose MTU is too
 * small. */
static size_t frame_size(const struct trial *trial)
{
    return ppi_max(PPI_FRAME_SIZE, sizeof(struct ppi_header) + trial->rail->piece_size);
}

static uint8_t byte_at(const struct trial *trial, size_t offset)
{
    return (uint8_t)(offset % 251 + trial->route);
}

static void try_to_send(const struct round *round, struct trial *trial)
{
    const struct ppi_header header = {.source_and_kind = (uint32_t)round->lane->job->rank,
                                      .sequence = trial->route};
    if (trial->step == STEP_SEND_ACK) {
        if (trial->rail->ops->send(trial->link, &header, sizeof header, NULL) != PPI_NO_ROOM)
            trial->step = STEP_DONE;
        return;
    }
    const size_t size = frame_size(trial);
    trial->frame = allocate(size, 1);
    for (size_t i = 0; i < size; i++)
        trial->frame[i] = byte_at(trial, i);
    memcpy(trial->frame, &header, sizeof header);
    enum ppi_outcome outcome =
        trial->rail->ops->send(trial->link, trial->frame, size, &trial->sending);
    if (outcome != PPI_NO_ROOM)
        trial->step = STEP_RECEIVE;
    if (outcome != PPI_POSTED) {
        free(trial->frame);
        trial->frame = NULL;
    }
}

static bool is_intact(const struct trial *trial, const uint8_t *frame, size_t size)
{
    size_t offset = sizeof(struct ppi_header);
    while (offset < size && frame[offset] == byte_at(trial, offset))
        offset++;
    return offset == frame_size(trial);
}

/* A damaged frame is answered with a bare header, which the connecting rank sees as damage too. */
static void receive(const struct round *round, struct ppi_rail *rail, const struct ppi_event *event)
{
    const struct ppi_header *header = event->frame;
    struct trial *trial = event->size < sizeof *header
                              ? NULL
                              : find(round, rail, header->source_and_kind, header->sequence);
    if (!trial)
        return;
    bool is_valid = is_intact(trial, event->frame, event->size);
    if (trial->step == STEP_WAIT)
        trial->step = is_valid ? STEP_SEND : STEP_SEND_ACK;
    else if (trial->step == STEP_RECEIVE && !is_connector(round, trial))
        trial->step = STEP_DONE;
    else if (trial->step == STEP_RECEIVE && is_valid)
        trial->step = STEP_SEND_ACK;
    else
        fail(trial, "a frame arrived damaged");
}

static bool poll_rail(const struct round *round, struct ppi_rail *rail)
{
    struct ppi_event events[MOST_EVENTS];
    int count = rail->ops->poll(rail, events, MOST_EVENTS);
    for (const struct ppi_event *event = events; event < events + count; event++)
        if (event->kind == PPI_EVENT_FRAME) {
            receive(round, rail, event);
        } else if (event->kind != PPI_EVENT_LANDED) {
            struct trial *trial = PPI_OWNER(event->operation, struct trial, sending);
            free(trial->frame);
            trial->frame = NULL;
        }
    if (count > 0)
        rail->ops->release(rail);
    return count > 0;
}

static uint32_t epoch_of(const struct round *round)
{
    return round->lower_connects ? 1 : 2;
}

static void answer(const struct round *round, struct ppi_rail *rail,
                   const struct ppi_change *request)
{
    struct trial *trial = find(round, rail, request->hello.source, request->hello.route);
    if (!trial || trial->step != STEP_WAIT || request->hello.epoch != epoch_of(round)) {
        rail->ops->close(request->link);
        return;
    }
    close_link(trial);
    attach_link(trial, request->link);
    rail->ops->accept(request->link);
}

static bool follow_changes(const struct round *round, struct ppi_rail *rail)
{
    bool any = false;
    for (struct ppi_change change; rail->ops->next_change(rail, &change); any = true) {
        struct trial *trial = (struct trial *)change.link->route;
        if (change.kind == PPI_LINK_REQUESTED) {
            answer(round, rail, &change);
        } else if (change.kind == PPI_LINK_UP) {
            trial->is_up = true;
        } else {
            fail(trial, change.reason.text);
            close_link(trial);
        }
    }
    return any;
}

static void connect_trial(const struct round *round, struct trial *trial)
{
    const struct ppi_hello hello = {.source = (uint32_t)round->lane->job->rank,
                                    .target = (uint32_t)trial->rank,
                                    .route = trial->route & 0x7fffU,
                                    .epoch = epoch_of(round)};
    struct ppi_link *link;
    struct ppi_error error;
    trial->step = STEP_SEND;
    if (trial->rail->ops->connect(trial->rail, trial->address, &hello, NULL, &link, &error) ==
        PP_OK)
        attach_link(trial, link);
    else
        fail(trial, error.text);
}

/* When idle, this sleeps briefly instead of waiting on the rails' descriptors, as latency does not
 * matter here. */
static void drive_rails(const struct round *round)
{
    bool has_worked = false;
    for (int i = 0; i < round->lane->job->rail_count; i++) {
        has_worked |= follow_changes(round, round->lane->rails[i]);
        has_worked |= poll_rail(round, round->lane->rails[i]);
    }
    if (!has_worked)
        poll(NULL, 0, IDLE_SLEEP_MS);
}

static void give_up(const struct round *round, struct trial *trial)
{
    const struct ppi_text timeout = ppi_time_text(round->timeout);
    struct ppi_error reason;
    if (trial->is_up)
        ppi_error_set(&reason,
                      "it connects, but a frame of %zu bytes did not come back within %s; "
                      "compare the MTUs of both hosts and the switches",
                      frame_size(trial), timeout.text);
    else
        ppi_error_set(&reason, "no answer from %s within %s",
                      trial->link ? trial->link->destination : "the caller", timeout.text);
    fail(trial, reason.text);
}

void run_round(const struct round *round)
{
    struct trial *const end = round->trials + round->count;
    for (struct trial *trial = round->trials; trial < end; trial++) {
        trial->step = STEP_WAIT;
        trial->failure[0] = '\0';
        if (is_connector(round, trial))
            connect_trial(round, trial);
    }
    /* The timeout restarts whenever a trial passes, so that a large job needs no longer timeout. */
    uint64_t deadline = ppi_clock_now() + round->timeout;
    size_t passed = 0;
    for (bool is_over = false; !is_over && ppi_clock_now() < deadline;) {
        drive_rails(round);
        const size_t passed_before = passed;
        passed = 0;
        is_over = true;
        for (struct trial *trial = round->trials; trial < end; trial++) {
            if (trial->is_up && (trial->step == STEP_SEND || trial->step == STEP_SEND_ACK))
                try_to_send(round, trial);
            passed += trial->step == STEP_DONE && !*trial->failure;
            is_over &= trial->step == STEP_DONE && !trial->frame;
        }
        if (passed > passed_before)
            deadline = ppi_clock_now() + round->timeout;
    }
    for (struct trial *trial = round->trials; trial < end; trial++)
        if (trial->step != STEP_DONE)
            give_up(round, trial);
}

void end_round(const struct round *round)
{
    for (size_t i = 0; i < round->count; i++)
        close_link(&round->trials[i]);
    for (size_t i = 0; i < round->count; i++)
        while (round->trials[i].frame)
            poll_rail(round, round->trials[i].rail);
}
