/* A lifeline is an authenticated TCP connection between two ranks, which carries the messages of
 * messages.h. These functions are the failure detector's only way to the network, and
 * tests/sim_membership replaces them with a simulated network. */
#pragma once

#include <poll.h>

#include "bootstrap/tree/messages.h"
#include "bootstrap/tree/shape.h"

/* A rank's first lifelines are the edges of its position. After losses the repaired tree can give
 * a rank 64 more edges, and the failure detector opens up to 32 temporary lifelines. */
enum { PPI_MAX_LIFELINES = PPI_TREE_EDGES + 64 + 32 };

/* The most descriptors that one lifeline has open, which it does while it connects. */
enum { PPI_LIFELINE_FDS = PPI_CONTACT_ADDRESSES };

enum ppi_lifeline_state {
    PPI_LIFELINE_CLOSED,
    PPI_LIFELINE_CONNECTING, /* The other rank's host has not answered at any address. */
    PPI_LIFELINE_CONNECTED,  /* The host's kernel has accepted, but the rank has yet to answer. */
    PPI_LIFELINE_REQUESTED,  /* The rank has been asked for a lifeline, and may accept any time. */
    PPI_LIFELINE_REFUSED,    /* The rank's port is closed, so its process has ended. */
    PPI_LIFELINE_UP,
    PPI_LIFELINE_BROKEN, /* The lifeline was up. Its end does not prove that the rank has failed. */
};

struct ppi_connector;
struct ppi_tree;

struct ppi_lifeline {
    const struct ppi_tree *tree;
    enum ppi_lifeline_state state;
    int rank;  /* At the far end. */
    int error; /* The errno that broke the lifeline. */
    /* Once the monitor thread runs, only that thread closes the channel, because it may be polling
     * the descriptor. */
    struct ppi_channel channel;

    /* While the lifeline is being opened. Times are on the clock that the caller passes in. */
    struct ppi_connector *connector;
    uint64_t last_contact; /* When the rank's kernel last answered, or else when opening began. */
    uint64_t due;          /* The latest time for the next ppi_lifeline_advance. */

    struct ppi_message allgather_part; /* Received, and not yet used. */
    /* How far an abort has spread beyond this lifeline. */
    enum { PPI_ABORT_UNSEEN, PPI_ABORT_AT_NEIGHBOUR, PPI_ABORT_AT_ALL } abort;
};

/* Starts to open a closed lifeline to `rank`. `keepalive` is the interval of TCP keepalive, and 0
 * within a host. If memory is short, the lifeline stays closed. */
void ppi_lifeline_open(struct ppi_lifeline *lifeline, int rank, uint64_t keepalive, uint64_t now);
/* Carries on with opening the lifeline. Never waits. */
void ppi_lifeline_advance(struct ppi_lifeline *lifeline, uint64_t now);
/* Closes `lifeline`, and moves the connection of `accepted` into it. */
void ppi_lifeline_replace(struct ppi_lifeline *lifeline, struct ppi_lifeline *accepted);
void ppi_lifeline_close(struct ppi_lifeline *lifeline);

/* Sends a small message, if the lifeline is up. A failure shows later, as PPI_LIFELINE_BROKEN. */
void ppi_lifeline_send(struct ppi_lifeline *lifeline, enum ppi_message_type type, const void *body,
                       size_t size);
/* Makes the kernel probe after each `interval` of silence, and break the lifeline after `timeout`
 * with no answer. A rank that leaves bytes unread for that long also counts as silent. */
void ppi_lifeline_keep_alive(struct ppi_lifeline *lifeline, uint64_t interval, uint64_t timeout);
bool ppi_lifeline_has_unsent_bytes(const struct ppi_lifeline *lifeline);

/* Makes `channel`, which this function takes over, the connection to `rank`. */
void ppi_lifeline_attach(struct ppi_lifeline *lifeline, int rank, struct ppi_channel *channel);
/* Appends at most PPI_LIFELINE_FDS entries to poll, at `fds[*count]`. */
void ppi_lifeline_watch(const struct ppi_lifeline *lifeline, struct pollfd *fds, size_t *count);

static inline bool ppi_lifeline_is_up(const struct ppi_lifeline *lifeline)
{
    return lifeline->state == PPI_LIFELINE_UP;
}

static inline bool ppi_lifeline_is_opening(const struct ppi_lifeline *lifeline)
{
    return lifeline->state >= PPI_LIFELINE_CONNECTING && lifeline->state <= PPI_LIFELINE_REQUESTED;
}

/* Whether at least the kernel at the far end answers. */
static inline bool ppi_lifeline_is_connected(const struct ppi_lifeline *lifeline)
{
    return lifeline->state == PPI_LIFELINE_CONNECTED || lifeline->state == PPI_LIFELINE_REQUESTED ||
           lifeline->state == PPI_LIFELINE_UP;
}
