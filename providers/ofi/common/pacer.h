/* Keeps a link's queue short, so that frames and short transfers can overtake a long transfer.
 *
 * A link carries what it is given in order. So a pacer holds writes or reads back, and posts them
 * in slices, with only one window of bytes in flight. The peer sees no difference. */
#pragma once

#include "base/list.h"
#include "core/interfaces/provider.h"

/* How a provider posts one kind of transfer. */
struct ppi_pacer_kind {
    /* Posts one slice, like `write` of struct ppi_rail_ops. A partial slice is any but the last of
     * its transfer. It has no tag, and may be reported as soon as its memory can be reused. */
    enum ppi_outcome (*post)(struct ppi_link *link, const struct ppi_transfer *slice,
                             struct ppi_operation *operation, bool is_partial);
    uint64_t least_window;
    uint64_t (*now)(void);
    /* A slice never lands before an earlier slice of its link. */
    bool is_ordered;
    /* A partial or tagged slice is reported once a socket has taken it, and not on delivery. */
    bool is_buffered;
};

/* What the pacers of one rail share. */
struct ppi_pacers {
    size_t transfer_count;
    struct ppi_list due; /* Pacers that may be able to post. */
    /* Transfers of closed links that have no slice posted, and so will get no event from the
     * rail. */
    struct ppi_list failed;
};

struct ppi_pacer {
    struct ppi_list due_node;
    struct ppi_pacers *pacers;
    const struct ppi_pacer_kind *kind;
    struct ppi_link *link;

    struct ppi_list by_age;  /* Every transfer that has not ended. */
    struct ppi_list by_size; /* The transfers that have bytes left to post, the shortest first. */
    bool is_turn_of_oldest;
    /* How many writes with a signal were submitted, and how many of those are fully posted. */
    uint32_t signals_taken, signals_posted;

    /* Running totals of the bytes that were posted, and of those that have completed. */
    uint64_t posted, drained;
    uint64_t window;
    /* The current sample of the link's speed, and the shortest time that a slice has taken. */
    uint64_t sample_start, sample_bytes, idle_since, least_delay;
};

void ppi_pacers_init(struct ppi_pacers *pacers);
void ppi_pacer_init(struct ppi_pacer *pacer, struct ppi_pacers *pacers, struct ppi_link *link);
/* Call this when the pacer's link closes. The rail must still report the slices that are posted. */
void ppi_pacer_close(struct ppi_pacer *pacer);

/* Implements `write` or `read_registered` of struct ppi_rail_ops. A pacer must always be given the
 * same kind. */
enum ppi_outcome ppi_pacer_submit(struct ppi_pacer *pacer, const struct ppi_pacer_kind *kind,
                                  const struct ppi_transfer *whole,
                                  struct ppi_operation *operation);

typedef int ppi_poll_function(struct ppi_rail *rail, struct ppi_event *events, int most);
int ppi_pacers_poll_busy(struct ppi_pacers *pacers, ppi_poll_function *poll, struct ppi_rail *rail,
                         struct ppi_event *events, int most);

/* Wraps the rail's own `poll`. It turns the events of slices into events of whole transfers, and
 * posts the next slices. */
static inline int ppi_pacers_poll(struct ppi_pacers *pacers, ppi_poll_function *poll,
                                  struct ppi_rail *rail, struct ppi_event *events, int most)
{
    return pacers->transfer_count == 0 ? poll(rail, events, most)
                                       : ppi_pacers_poll_busy(pacers, poll, rail, events, most);
}

/* Whether the next poll has an event to report, in which case the rail must not sleep. */
static inline bool ppi_pacers_have_events(const struct ppi_pacers *pacers)
{
    return !ppi_list_is_empty(&pacers->failed);
}
