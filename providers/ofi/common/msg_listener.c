/* Applies a backlog's limits to the connections that libfabric's tcp provider accepts.
 *
 * libfabric accepts a connection whenever it makes progress, and reports it only once the whole
 * greeting has arrived. Until then a child process would inherit the socket, and a silent connector
 * could keep it open for ever.
 *
 * So libfabric is allowed to accept only at chosen moments, after which the new socket is looked
 * up. At all other times, the descriptor on which it calls accept is not a socket. Its epoll set
 * holds the listening socket and not that descriptor, so a connection still wakes a sleeping lane.
 */
#include "providers/ofi/common/msg_listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "providers/common/greeting.h"
#include "providers/ofi/common/descriptors.h"
#include "providers/ofi/common/domain.h"
#include "system/children.h"
#include "system/stdio_descriptors.h"

/* libfabric's header, and then our greeting. */
enum { GREETING_SIZE = 32 + sizeof(struct ppi_greeting) };

struct pending {
    struct ppi_backlog_entry entry;
    const struct ppi_ofi_listener *listener;
    union ppi_endpoint from;
    int socket;
    ino_t inode; /* Shows whether libfabric has closed the socket. */
    bool is_shut_down;
};

static void set_low_water_mark(int socket, int size)
{
    setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &size, sizeof size);
}

int ppi_ofi_listener_take_over(struct ppi_ofi_listeners *listeners,
                               struct ppi_ofi_listener *listener, int hint)
{
    listener->number = ppi_ofi_claim_socket(&listener->handle->fid, NULL, hint);
    if (listener->number < 0)
        return 0;
    do
        listener->socket = fcntl(listener->number, F_DUPFD_CLOEXEC, 0);
    while (listener->socket < 0 && ppi_descriptors_raise(errno));
    if (listener->socket < 0)
        return -errno;
    ppi_hide_from_children(listener->socket);
    /* A connector sends first, so with this option a rank's greeting is there when it is accepted.
     */
    setsockopt(listener->socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){1}, sizeof(int));
    dup3(listeners->placeholder, listener->number, O_CLOEXEC);
    return 0;
}

const struct ppi_ofi_listener *ppi_ofi_listeners_ready(const struct ppi_ofi_listeners *listeners)
{
    struct pollfd fds[PPI_DEVICE_ADDRESSES];
    for (size_t i = 0; i < listeners->count; i++)
        fds[i] = (struct pollfd){.fd = listeners->all[i].socket, .events = POLLIN};
    if (poll(fds, listeners->count, 0) <= 0)
        return NULL;
    for (size_t i = 0; i < listeners->count; i++)
        if (fds[i].revents & POLLIN)
            return &listeners->all[i];
    return NULL;
}

int ppi_ofi_listener_begin_accept(const struct ppi_ofi_listener *listener)
{
    ppi_stdio_reserve();
    dup3(listener->socket, listener->number, O_CLOEXEC);
    return ppi_descriptors_next(listener->socket);
}

void ppi_ofi_listener_end_accept(struct ppi_ofi_listeners *listeners,
                                 const struct ppi_ofi_listener *listener, int hint)
{
    const int socket = ppi_ofi_claim_accepted(&listener->address, hint);
    dup3(listeners->placeholder, listener->number, O_CLOEXEC);
    ppi_stdio_release();
    struct stat file;
    if (socket < 0 || fstat(socket, &file) != 0)
        return;
    /* libfabric reads a greeting only once, and would block for the rest of it. If it finds only a
     * part, it may forget the socket without closing it. */
    fcntl(socket, F_SETFL, O_NONBLOCK);
    set_low_water_mark(socket, GREETING_SIZE);
    struct pending *pending = malloc(sizeof *pending);
    if (!pending) {
        ppi_forget_hidden(socket);
        shutdown(socket, SHUT_RDWR);
        return;
    }
    *pending = (struct pending){.listener = listener, .socket = socket, .inode = file.st_ino};
    getpeername(socket, &pending->from.any, &(socklen_t){sizeof pending->from});
    ppi_backlog_add(&listeners->backlog, &pending->entry);
}

/* Returns the connection's socket. */
static int remove_pending(struct ppi_ofi_listeners *listeners, struct pending *pending)
{
    const int socket = pending->socket;
    ppi_backlog_remove(&listeners->backlog, &pending->entry);
    free(pending);
    return socket;
}

/* Another thread may be given the number of a socket as soon as libfabric has closed it. */
void ppi_ofi_backlog_before_progress(const struct ppi_ofi_listeners *listeners)
{
    PPI_EACH (const struct pending, pending, &listeners->backlog.entries)
        ppi_forget_hidden(pending->socket);
}

void ppi_ofi_backlog_after_progress(struct ppi_ofi_listeners *listeners)
{
    PPI_EACH (struct pending, pending, &listeners->backlog.entries) {
        struct stat file;
        if (fstat(pending->socket, &file) == 0 && S_ISSOCK(file.st_mode) &&
            file.st_ino == pending->inode)
            ppi_hide_from_children(pending->socket);
        else
            remove_pending(listeners, pending);
    }
}

int ppi_ofi_backlog_take(struct ppi_ofi_listeners *listeners, const struct fid_pep *listener,
                         const union ppi_endpoint *from)
{
    PPI_EACH (struct pending, pending, &listeners->backlog.entries)
        if (pending->listener->handle == listener && ppi_endpoint_equal(&pending->from, from)) {
            ppi_forget_hidden(pending->socket);
            set_low_water_mark(pending->socket, 1);
            return remove_pending(listeners, pending);
        }
    return -1;
}

/* libfabric closes the socket and frees its own record when it next makes progress. */
static void shut_down(struct pending *pending)
{
    shutdown(pending->socket, SHUT_RDWR);
    pending->is_shut_down = true;
}

/* libfabric has made progress since the shutdown, so it has forgotten any socket that is left. */
static void close_forgotten(struct ppi_ofi_listeners *listeners)
{
    PPI_EACH (struct pending, pending, &listeners->backlog.entries)
        if (pending->is_shut_down)
            ppi_close_hidden(remove_pending(listeners, pending));
}

bool ppi_ofi_backlog_evict(struct ppi_ofi_listeners *listeners, bool has_waiting_connection)
{
    close_forgotten(listeners);
    const bool needs_room = has_waiting_connection && ppi_backlog_is_full(&listeners->backlog);
    struct pending *victim = ppi_backlog_victim(&listeners->backlog, needs_room);
    if (victim)
        shut_down(victim);
    return victim != NULL;
}

void ppi_ofi_listeners_stop(struct ppi_ofi_listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++)
        if (listeners->all[i].socket >= 0)
            shutdown(listeners->all[i].socket, SHUT_RDWR);
    PPI_EACH (struct pending, pending, &listeners->backlog.entries)
        shut_down(pending);
}

void ppi_ofi_listeners_close(struct ppi_ofi_listeners *listeners)
{
    close_forgotten(listeners);
    assert(listeners->backlog.count == 0);
    for (size_t i = 0; i < listeners->count; i++) {
        const struct ppi_ofi_listener *listener = &listeners->all[i];
        if (listener->socket >= 0) {
            dup3(listener->socket, listener->number, O_CLOEXEC);
            ppi_close_hidden(listener->socket);
        }
        ppi_ofi_close_claimed(listener->handle, listener->number);
    }
}
