/* A listener accepts connections, authenticates them, and passes the first request of each to its
 * owner. It never waits, so no connection can hold up another. */
#pragma once

#include <poll.h>

#include "system/ip.h"
#include "system/net/backlog.h"
#include "system/net/handshake.h"

/* A connection in a listener's backlog. */
struct ppi_incoming {
    struct ppi_backlog_entry entry;
    struct ppi_channel channel;
    struct ppi_handshake handshake;
    union ppi_endpoint from; /* Meaningless on a unix socket. */
};

struct ppi_listener_config {
    /* NULL if there is no handshake. Each request must then carry a proof for the handler to check.
     */
    const struct ppi_credentials *credentials;
    /* The connection is closed on return, unless the handler has taken its channel. */
    void (*handler)(void *user, struct ppi_incoming *incoming, const struct ppi_message *request);
    void *user;
    size_t backlog;                /* Further connections wait in the kernel's queue. */
    struct ppi_epoll_target epoll; /* For an owner that does not use ppi_listener_watch. */
    /* With no descriptor for a connection, answer PPI_NET_NO_FILES instead of letting it wait. */
    bool reports_no_files;
    bool is_service; /* The connectors are no ranks, which changes the advice in a refusal. */
};

/* All zeros is a closed listener. */
struct ppi_listener {
    struct ppi_listener_config config;
    struct ppi_credentials credentials;
    int fd;
    int spare_fd; /* It is closed for a moment to answer PPI_NET_NO_FILES. -1 if there is none. */
    uint64_t paused_until; /* After accept has failed. */
    struct ppi_backlog backlog;
    char last_refusal[384]; /* Empty, or a sentence to append to an error about a missing rank. */
};

/* Takes over the listening socket `fd`, and copies the credentials. Returns 0 or an errno, and can
 * fail only with an epoll set. The listener must be closed in either case. */
int ppi_listener_open(struct ppi_listener *listener, int fd,
                      const struct ppi_listener_config *config);
/* Accepts a listener that is already closed. */
void ppi_listener_close(struct ppi_listener *listener);

/* Appends at most 1 + `backlog` descriptors to poll at `fds[*count]`. Returns the time by which
 * ppi_listener_serve must be called even if none of them is ready. */
uint64_t ppi_listener_watch(const struct ppi_listener *listener, struct pollfd *fds, size_t *count);
/* Returns 0, or the errno of accept if this process lacks descriptors or memory even with an empty
 * backlog. The listener then tries again later. */
int ppi_listener_serve(struct ppi_listener *listener);

/* Tells the connector why it is refused, in words that follow "turned this process away: ". */
void ppi_listener_refuse(struct ppi_listener *listener, struct ppi_incoming *incoming,
                         const char *format, ...) __attribute__((format(printf, 3, 4)));
