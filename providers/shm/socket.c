/* Unix sockets in the abstract namespace, and messages that carry descriptors. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "providers/shm/shm.h"
#include "system/descriptors.h"
#include "system/net.h"
#include "system/random.h"

/* No other message has this size. */
enum { MOST_FDS = 2, NO_FILES_SIZE = 2 };

union control {
    char bytes[CMSG_SPACE(MOST_FDS * sizeof(int))];
    size_t alignment;
};

/* Binds or connects a new socket. Each type of socket has abstract names of its own. */
static int open_socket(const uint8_t name[16], int type, bool is_owner)
{
    char text[sizeof "parcelport-" + 32] = "parcelport-";
    ppi_hex(name, 16, text + strlen(text));
    struct sockaddr_un address;
    const socklen_t size = ppi_abstract_address(text, &address);
    const int fd = ppi_socket(AF_UNIX, type);
    if (fd < 0)
        return -1;
    const struct sockaddr *path = (const struct sockaddr *)&address;
    int result = is_owner ? bind(fd, path, size) : connect(fd, path, size);
    return result == 0 ? fd : ppi_discard(fd);
}

int ppi_shm_listen(const uint8_t name[16])
{
    int fd = open_socket(name, SOCK_SEQPACKET, true);
    return fd >= 0 && listen(fd, SOMAXCONN) != 0 ? ppi_discard(fd) : fd;
}

int ppi_shm_put_up_sign(const uint8_t name[16])
{
    return open_socket(name, SOCK_DGRAM, true);
}

/* Connecting to a datagram socket does not disturb its owner. If there is no telling, say yes: the
 * real connect will then fail with the reason. */
bool ppi_shm_sees_sign(const uint8_t name[16])
{
    int fd = open_socket(name, SOCK_DGRAM, false);
    if (fd < 0)
        return errno != ECONNREFUSED;
    close(fd);
    return true;
}

int ppi_shm_dial(const uint8_t name[16])
{
    return open_socket(name, SOCK_SEQPACKET, false);
}

int ppi_shm_pick_up(int listener)
{
    int fd;
    do
        fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    while (fd < 0 && ppi_descriptors_raise(errno));
    return fd;
}

/* The kernel gives the pid as our own namespace knows it, so equal pids elsewhere mislead nothing.
 */
pid_t ppi_shm_pid_of(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

bool ppi_shm_has_hung_up(int socket, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, timeout_ms) > 0;
}

bool ppi_shm_tell(int socket, const void *message, size_t size, const int *fds, size_t fd_count)
{
    union control control = {0};
    struct iovec part = {(void *)message, size};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd_count > 0) {
        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
        struct cmsghdr *rights = (struct cmsghdr *)(void *)control.bytes;
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(fd_count * sizeof *fds);
        memcpy(CMSG_DATA(rights), fds, fd_count * sizeof *fds);
    }
    ssize_t sent;
    do
        sent = sendmsg(socket, &header, MSG_NOSIGNAL);
    while (sent < 0 && ppi_descriptors_raise(errno));
    return sent == (ssize_t)size;
}

void ppi_shm_tell_no_files(int socket)
{
    ppi_shm_tell(socket, "!", NO_FILES_SIZE, NULL, 0);
}

struct heard {
    ssize_t size;
    int flags;
    size_t fd_count;
    int fds[MOST_FDS];
};

static bool receive(int socket, void *message, size_t size, struct heard *heard)
{
    union control control;
    struct iovec part = {message, size};
    struct msghdr header = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control.bytes,
        .msg_controllen = sizeof control.bytes,
    };
    ssize_t got = recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    /* A peer that closes with something unread causes this once, ahead of its last words. */
    if (got < 0 && errno == ECONNRESET)
        got = recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    if (got < 0)
        return false;

    *heard = (struct heard){.size = got, .flags = header.msg_flags};
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        heard->fd_count = ppi_min((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), MOST_FDS);
        memcpy(heard->fds, CMSG_DATA(rights), heard->fd_count * sizeof(int));
    }
    return true;
}

static bool refuse(const struct heard *heard)
{
    for (size_t i = 0; i < heard->fd_count; i++)
        close(heard->fds[i]);
    errno = heard->size == 0               ? ECONNRESET
            : heard->size == NO_FILES_SIZE ? EREMOTEIO
            : heard->flags & MSG_CTRUNC    ? EMFILE
                                           : EPROTO;
    return false;
}

bool ppi_shm_hear(int socket, void *message, size_t size, int *fds, size_t fd_count)
{
    /* The kernel drops descriptors that do not fit, and they cannot be asked for again. */
    if (fd_count > 0)
        ppi_descriptors_reserve(fd_count);
    struct heard heard;
    if (!receive(socket, message, size, &heard))
        return false;
    if ((size_t)heard.size != size || heard.fd_count != fd_count ||
        heard.flags & (MSG_TRUNC | MSG_CTRUNC))
        return refuse(&heard);
    for (size_t i = 0; i < fd_count; i++)
        fds[i] = heard.fds[i];
    return true;
}

/* A descriptor that does not fit is no loss: the memory is then reached in another way. */
bool ppi_shm_hear_knock(int socket, int *fd)
{
    struct heard heard;
    if (!receive(socket, &(char){0}, 1, &heard))
        return false;
    if (heard.size != 1 || heard.fd_count > (*fd < 0 ? 1U : 0U))
        return refuse(&heard);
    if (heard.fd_count > 0)
        *fd = heard.fds[0];
    return true;
}
