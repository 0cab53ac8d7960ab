/* Unix sockets in the abstract namespace, and messages that carry descriptors. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "providers/shm/shm.h"
#include "system/descriptors.h"

/* No other message has this size. */
enum { MOST_FDS = 2, NO_FILES_SIZE = 2 };

union control {
    char bytes[CMSG_SPACE(MOST_FDS * sizeof(int))];
    size_t alignment;
};

struct address {
    struct sockaddr_un path;
    socklen_t size;
};

static struct address address_of(const uint8_t name[16])
{
    struct address address = {.path.sun_family = AF_UNIX};
    char *at = stpcpy(address.path.sun_path + 1, "parcelport-");
    for (int i = 0; i < 16; i++)
        at += snprintf(at, 3, "%02x", name[i]);
    address.size = (socklen_t)(at - (char *)&address.path);
    return address;
}

/* Binds or connects a new socket. Each type of socket has abstract names of its own. */
static int open_socket(const uint8_t name[16], int type, bool is_owner)
{
    int fd;
    do
        fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (fd < 0 && ppi_descriptors_raise(errno));
    if (fd < 0)
        return -1;
    const struct address address = address_of(name);
    const struct sockaddr *path = (const struct sockaddr *)&address.path;
    int result = is_owner ? bind(fd, path, address.size) : connect(fd, path, address.size);
    return result == 0 ? fd : ppi_shm_give_up(fd);
}

int ppi_shm_listen(const uint8_t name[16])
{
    int fd = open_socket(name, SOCK_SEQPACKET, true);
    return fd >= 0 && listen(fd, SOMAXCONN) != 0 ? ppi_shm_give_up(fd) : fd;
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
    return sendmsg(socket, &header, MSG_NOSIGNAL) == (ssize_t)size;
}

void ppi_shm_tell_no_files(int socket)
{
    ppi_shm_tell(socket, "!", NO_FILES_SIZE, NULL, 0);
}

bool ppi_shm_hear(int socket, void *message, size_t size, int *fds, size_t fd_count)
{
    /* The kernel drops descriptors that do not fit, and they cannot be asked for again. */
    if (fd_count > 0)
        ppi_descriptors_reserve(fd_count);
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

    int came[MOST_FDS];
    size_t count = 0;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        count = ppi_min((rights->cmsg_len - CMSG_LEN(0)) / sizeof *came, MOST_FDS);
        memcpy(came, CMSG_DATA(rights), count * sizeof *came);
    }
    if ((size_t)got == size && count == fd_count &&
        !(header.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
        ppi_copy(fds, came, count * sizeof *came);
        return true;
    }
    for (size_t i = 0; i < count; i++)
        close(came[i]);
    errno = got == 0                        ? ECONNRESET
            : got == NO_FILES_SIZE          ? EREMOTEIO
            : header.msg_flags & MSG_CTRUNC ? EMFILE
                                            : EPROTO;
    return false;
}
