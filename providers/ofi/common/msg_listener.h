/* A rail's passive endpoints, and on tcp the backlog of connections that libfabric has accepted and
 * whose greeting has yet to arrive. */
#pragma once

#include <rdma/fi_endpoint.h>

#include "system/devices.h"
#include "system/net/backlog.h"

struct ppi_ofi_listener {
    struct fid_pep *handle;
    union ppi_endpoint address;
    int socket; /* On tcp, our duplicate of libfabric's listening socket. Otherwise -1. */
    int number; /* The descriptor on which libfabric calls accept. */
};

struct ppi_ofi_listeners {
    struct ppi_ofi_listener all[PPI_DEVICE_ADDRESSES];
    size_t count;
    struct ppi_backlog backlog;
    int placeholder; /* Any descriptor that is not a socket, and that outlives the listeners. */
};

/* For a tcp listener. From now on libfabric can accept only between the calls of begin_accept and
 * end_accept below. `hint` is as for ppi_descriptors_find. Returns libfabric's error. */
int ppi_ofi_listener_take_over(struct ppi_ofi_listeners *listeners,
                               struct ppi_ofi_listener *listener, int hint);
/* Returns a listener that has a connection to accept, or NULL. */
const struct ppi_ofi_listener *ppi_ofi_listeners_ready(const struct ppi_ofi_listeners *listeners);
/* Call these two around one read of the event queue, when the backlog has room. The first returns
 * the hint for the second. */
int ppi_ofi_listener_begin_accept(const struct ppi_ofi_listener *listener);
void ppi_ofi_listener_end_accept(struct ppi_ofi_listeners *listeners,
                                 const struct ppi_ofi_listener *listener, int hint);
/* Refuses further connections, and shuts down the connections of the backlog. */
void ppi_ofi_listeners_stop(struct ppi_ofi_listeners *listeners);
void ppi_ofi_listeners_close(struct ppi_ofi_listeners *listeners);

/* Call these two around each libfabric call that makes progress on the event queue, because
 * libfabric may close sockets of the backlog in such a call. */
void ppi_ofi_backlog_before_progress(const struct ppi_ofi_listeners *listeners);
void ppi_ofi_backlog_after_progress(struct ppi_ofi_listeners *listeners);
/* Removes the connection whose greeting has arrived. Returns its socket, which is no longer hidden
 * from child processes, or -1. */
int ppi_ofi_backlog_take(struct ppi_ofi_listeners *listeners, const struct fid_pep *listener,
                         const union ppi_endpoint *from);
/* Call this only right after the event queue was found empty. It shuts down a connection that has
 * expired, or whose place is needed for a waiting one. Returns whether the queue must be read
 * again.
 */
bool ppi_ofi_backlog_evict(struct ppi_ofi_listeners *listeners, bool has_waiting_connection);
