/* libfabric accepts a tcp connection whenever it makes progress, and tells of it only once its
 * greeting is whole. Until then a child would inherit the socket, and a silent caller would keep it
 * for good.
 *
 * So libfabric is let accept only at moments of our choosing, after which the new socket is looked
 * up. At other times the descriptor that it accepts on is no socket. Its epoll set holds the
 * listener itself and not the number, so a connection still wakes a sleeper. */
#include "providers/ofi/common/msg_listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "providers/ofi/common/descriptors.h"
#include "providers/ofi/common/domain.h"
#include "system/children.h"
#include "system/clock.h"

/* libfabric's header, and our request. */
enum { GREETING_SIZE = 32 + sizeof(struct ppi_request) };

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
    /* Callers speak first, so a rank's greeting is there by the time that it is accepted. */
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
    dup3(listener->socket, listener->number, O_CLOEXEC);
    return ppi_descriptors_next(listener->socket);
}

void ppi_ofi_listener_end_accept(struct ppi_ofi_listeners *listeners,
                                 const struct ppi_ofi_listener *listener, int hint)
{
    const int socket = ppi_ofi_claim_accepted(&listener->address, hint);
    dup3(listeners->placeholder, listener->number, O_CLOEXEC);
    struct stat file;
    if (socket < 0 || fstat(socket, &file) != 0)
        return;
    struct ppi_ofi_caller *caller = &listeners->callers[listeners->caller_count++];
    *caller = (struct ppi_ofi_caller){.listener = listener,
                                      .socket = socket,
                                      .inode = file.st_ino,
                                      .deadline = ppi_clock_now() + PPI_GREETING_TIME};
    getpeername(socket, &caller->address.any, &(socklen_t){sizeof caller->address});
    /* libfabric reads a greeting only once, and would block for the rest of it. If it finds only a
     * part, it may forget the socket without closing it. */
    fcntl(socket, F_SETFL, O_NONBLOCK);
    set_low_water_mark(socket, GREETING_SIZE);
}

static void remove_at(struct ppi_ofi_listeners *listeners, size_t index)
{
    memmove(&listeners->callers[index], &listeners->callers[index + 1],
            (--listeners->caller_count - index) * sizeof *listeners->callers);
}

/* Another thread may get the number of a socket as soon as libfabric closes it. */
void ppi_ofi_callers_lend(const struct ppi_ofi_listeners *listeners)
{
    for (size_t i = 0; i < listeners->caller_count; i++)
        ppi_forget_hidden(listeners->callers[i].socket);
}

void ppi_ofi_callers_take_back(struct ppi_ofi_listeners *listeners)
{
    for (size_t i = listeners->caller_count; i-- > 0;) {
        const struct ppi_ofi_caller *caller = &listeners->callers[i];
        struct stat file;
        if (fstat(caller->socket, &file) == 0 && S_ISSOCK(file.st_mode) &&
            file.st_ino == caller->inode)
            ppi_hide_from_children(caller->socket);
        else
            remove_at(listeners, i);
    }
}

int ppi_ofi_callers_remove(struct ppi_ofi_listeners *listeners, const struct fid_pep *listener,
                           const union ppi_endpoint *address)
{
    for (size_t i = 0; i < listeners->caller_count; i++) {
        const struct ppi_ofi_caller caller = listeners->callers[i];
        if (caller.listener->handle != listener || !ppi_endpoint_equal(&caller.address, address))
            continue;
        remove_at(listeners, i);
        ppi_forget_hidden(caller.socket);
        set_low_water_mark(caller.socket, 1);
        return caller.socket;
    }
    return -1;
}

/* libfabric closes the socket when it next looks, and frees its record of the caller. */
static void shut_down(struct ppi_ofi_caller *caller)
{
    shutdown(caller->socket, SHUT_RDWR);
    caller->is_shut_down = true;
}

/* It has looked since, so those that are still open are those that it has forgotten. */
static void close_forgotten(struct ppi_ofi_listeners *listeners)
{
    for (size_t i = listeners->caller_count; i-- > 0;)
        if (listeners->callers[i].is_shut_down) {
            ppi_close_hidden(listeners->callers[i].socket);
            remove_at(listeners, i);
        }
}

bool ppi_ofi_callers_expire(struct ppi_ofi_listeners *listeners, bool needs_room)
{
    close_forgotten(listeners);
    bool has_any = false;
    for (size_t i = 0; i < listeners->caller_count; i++)
        if ((i == 0 && needs_room) || ppi_clock_now() >= listeners->callers[i].deadline) {
            shut_down(&listeners->callers[i]);
            has_any = true;
        }
    return has_any;
}

void ppi_ofi_listeners_stop(struct ppi_ofi_listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++)
        if (listeners->all[i].socket >= 0)
            shutdown(listeners->all[i].socket, SHUT_RDWR);
    for (size_t i = 0; i < listeners->caller_count; i++)
        shut_down(&listeners->callers[i]);
}

void ppi_ofi_listeners_close(struct ppi_ofi_listeners *listeners)
{
    close_forgotten(listeners);
    for (size_t i = 0; i < listeners->count; i++) {
        const struct ppi_ofi_listener *listener = &listeners->all[i];
        if (listener->socket >= 0) {
            dup3(listener->socket, listener->number, O_CLOEXEC);
            ppi_close_hidden(listener->socket);
        }
        ppi_ofi_close_claimed(listener->handle, listener->number);
    }
}
