/* A rail's listeners, and on tcp the connections that they have accepted and that have yet to send
 * a whole greeting. */
#ifndef PPI_MSG_LISTENER_H
#define PPI_MSG_LISTENER_H

#include <rdma/fi_endpoint.h>
#include <sys/types.h>

#include "providers/common/proof.h"
#include "system/devices.h"

struct ppi_ofi_listener {
    struct fid_pep *handle;
    union ppi_endpoint address;
    int socket; /* Our own copy of libfabric's, on tcp. Otherwise -1. */
    int number; /* The descriptor on which libfabric calls accept. */
};

struct ppi_ofi_caller {
    const struct ppi_ofi_listener *listener;
    union ppi_endpoint address;
    int socket;
    ino_t inode; /* Tells whether libfabric has closed the socket. */
    uint64_t deadline;
    bool is_shut_down;
};

/* It starts out zeroed. */
struct ppi_ofi_listeners {
    struct ppi_ofi_listener all[PPI_DEVICE_ADDRESSES];
    size_t count;
    struct ppi_ofi_caller callers[PPI_MOST_STRANGERS]; /* The oldest first. */
    size_t caller_count;
    int placeholder; /* Any descriptor that is no socket, and outlives the listeners. */
};

/* For a tcp listener. From now on libfabric accepts only between the two calls below. `hint` is as
 * for ppi_descriptors_find. Returns libfabric's error. */
int ppi_ofi_listener_take_over(struct ppi_ofi_listeners *listeners,
                               struct ppi_ofi_listener *listener, int hint);
/* A listener with a connection to accept, or NULL. */
const struct ppi_ofi_listener *ppi_ofi_listeners_ready(const struct ppi_ofi_listeners *listeners);
/* These go around one read of the event queue. There must be room for another caller. The first
 * returns a hint for the second. */
int ppi_ofi_listener_begin_accept(const struct ppi_ofi_listener *listener);
void ppi_ofi_listener_end_accept(struct ppi_ofi_listeners *listeners,
                                 const struct ppi_ofi_listener *listener, int hint);
/* Refuses further connections, and shuts down those of the callers. */
void ppi_ofi_listeners_stop(struct ppi_ofi_listeners *listeners);
void ppi_ofi_listeners_close(struct ppi_ofi_listeners *listeners);

/* These go around each call that makes progress on the event queue, which may close callers. */
void ppi_ofi_callers_lend(const struct ppi_ofi_listeners *listeners);
void ppi_ofi_callers_take_back(struct ppi_ofi_listeners *listeners);
/* For a caller whose request has come. Returns its socket, which is not hidden, or -1. */
int ppi_ofi_callers_remove(struct ppi_ofi_listeners *listeners, const struct fid_pep *listener,
                           const union ppi_endpoint *address);
/* Only right after the event queue was read and found empty. Shuts down the callers that are
 * overdue, and with `needs_room` the oldest. Returns whether the queue must be read again. */
bool ppi_ofi_callers_expire(struct ppi_ofi_listeners *listeners, bool needs_room);

/* When the oldest caller is overdue, or 0 if there is none. */
static inline uint64_t ppi_ofi_callers_deadline(const struct ppi_ofi_listeners *listeners)
{
    return listeners->caller_count > 0 ? listeners->callers[0].deadline : 0;
}

#endif
