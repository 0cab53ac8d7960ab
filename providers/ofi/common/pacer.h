/* Keeps a link's queue short, so that frames and short transfers pass a long transfer.
 *
 * A link carries what it is given in order. So a pacer holds writes or reads back, and gives the
 * link only a window of their bytes at a time, in slices. The peer sees no difference. */
#ifndef PPI_OFI_PACER_H
#define PPI_OFI_PACER_H

#include "base/list.h"
#include "core/interfaces/provider.h"

/* How a provider posts one kind of transfer. */
struct ppi_pacer_kind {
    /* Like `write` of ppi_rail_ops. A partial slice has no tag, and may be reported as soon as it
     * no longer needs its memory. */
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
    struct ppi_list due;    /* Pacers that may be able to post. */
    struct ppi_list failed; /* Transfers of closed links, which no event will end. */
};

struct ppi_pacer {
    struct ppi_list due_node;
    struct ppi_pacers *pacers;
    const struct ppi_pacer_kind *kind;
    struct ppi_link *link;

    struct ppi_list by_age;  /* Every transfer that has not ended. */
    struct ppi_list by_size; /* Those with bytes left to post, the shortest first. */
    bool is_turn_of_oldest;
    uint32_t signals_taken, signals_posted;

    uint64_t posted, drained; /* Running totals of bytes. */
    uint64_t window;
    uint64_t sample_start, sample_bytes, idle_since, least_delay;
};

void ppi_pacers_init(struct ppi_pacers *pacers);
void ppi_pacer_init(struct ppi_pacer *pacer, struct ppi_pacers *pacers, struct ppi_link *link);
/* When its link closes. The rail must still report the slices that are posted. */
void ppi_pacer_close(struct ppi_pacer *pacer);

/* Serves as `write` or `read_exposed` of ppi_rail_ops. A pacer is always given the same kind. */
enum ppi_outcome ppi_pacer_submit(struct ppi_pacer *pacer, const struct ppi_pacer_kind *kind,
                                  const struct ppi_transfer *whole,
                                  struct ppi_operation *operation);

typedef int ppi_poll_function(struct ppi_rail *rail, struct ppi_event *events, int most);
int ppi_pacers_poll_busy(struct ppi_pacers *pacers, ppi_poll_function *poll, struct ppi_rail *rail,
                         struct ppi_event *events, int most);

/* Wraps the rail's own `poll`: turns the events of slices into those of their transfers, and posts
 * the next slices. */
static inline int ppi_pacers_poll(struct ppi_pacers *pacers, ppi_poll_function *poll,
                                  struct ppi_rail *rail, struct ppi_event *events, int most)
{
    return pacers->transfer_count == 0 ? poll(rail, events, most)
                                       : ppi_pacers_poll_busy(pacers, poll, rail, events, most);
}

/* If so, the rail must not sleep. */
static inline bool ppi_pacers_have_events(const struct ppi_pacers *pacers)
{
    return !ppi_list_is_empty(&pacers->failed);
}

#endif
