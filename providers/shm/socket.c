/* Unix sockets in the abstract namespace, and messages that carry descriptors. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "providers/shm/shm.h"
#include "system/descriptors.h"
#include "system/net/socket.h"
#include "system/random.h"
#include "system/stdio_descriptors.h"

/* No message but PPI_NET_NO_FILES has the size of a bare header. */
enum { MOST_FDS = 2, NO_FILES_SIZE = sizeof(struct ppi_message_header) };

union control {
    char bytes[CMSG_SPACE(MOST_FDS * sizeof(int))];
    size_t alignment;
};

/* Binds or connects a new socket. Each socket type has its own abstract namespace, so the listener
 * and the presence socket can share a name. */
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

int ppi_shm_bind_presence_socket(const uint8_t name[16])
{
    return open_socket(name, SOCK_DGRAM, true);
}

/* Connecting to a datagram socket does not disturb its owner. If the test itself fails, the answer
 * is yes, and the real connect will then fail with the reason. */
bool ppi_shm_is_present(const uint8_t name[16])
{
    int fd = open_socket(name, SOCK_DGRAM, false);
    if (fd < 0)
        return errno != ECONNREFUSED;
    close(fd);
    return true;
}

int ppi_shm_connect_socket(const uint8_t name[16])
{
    return open_socket(name, SOCK_SEQPACKET, false);
}

/* The kernel translates the pid into our pid namespace, or gives 0 if the peer is outside it. */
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

bool ppi_shm_send_message(int socket, const void *message, size_t size, const int *fds,
                          size_t fd_count)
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

void ppi_shm_send_no_files(int socket)
{
    ppi_channel_send_now(&(struct ppi_channel){.fd = socket}, PPI_NET_NO_FILES, NULL, 0);
}

/* Receives a message of exactly `size` bytes, with from `least` to `most` descriptors. */
static bool receive(int socket, void *message, size_t size, int *fds, size_t least, size_t most)
{
    union control control;
    struct iovec part = {message, size};
    struct msghdr header = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control.bytes,
        .msg_controllen = sizeof control.bytes,
    };
    if (most > 0)
        ppi_stdio_reserve();
    ssize_t got = recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    /* A peer that closes with unread data causes one ECONNRESET, ahead of its last messages. */
    if (got < 0 && errno == ECONNRESET)
        got = recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    if (most > 0)
        ppi_stdio_release();
    if (got < 0)
        return false;

    int received[MOST_FDS];
    size_t count = 0;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        count = ppi_min((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), MOST_FDS);
        memcpy(received, CMSG_DATA(rights), count * sizeof(int));
    }
    const bool has_dropped = header.msg_flags & MSG_CTRUNC;
    if ((size_t)got == size && count >= least && count <= most && !(has_dropped && least > 0)) {
        memcpy(fds, received, count * sizeof *fds);
        return true;
    }
    for (size_t i = 0; i < count; i++)
        ppi_discard(received[i]);
    errno = got == 0               ? ECONNRESET
            : got == NO_FILES_SIZE ? EREMOTEIO
            : has_dropped          ? EMFILE
                                   : EPROTO;
    return false;
}

bool ppi_shm_receive_message(int socket, void *message, size_t size, int *fds, size_t fd_count)
{
    /* The kernel drops descriptors that do not fit, and they cannot be asked for again. */
    ppi_descriptors_reserve(fd_count);
    return receive(socket, message, size, fds, fd_count, fd_count);
}

/* Making room for a descriptor takes a lock and system calls, so it is done only when one is due.
 * If the descriptor is dropped at the limit on open files, the peer's memory is reached in another
 * way. */
bool ppi_shm_receive_wake_up(struct ppi_shm_link *link)
{
    const bool is_file_due = link->their_file < 0 && link->theirs && link->theirs->shares_file;
    return receive(link->socket, &(char){0}, 1, &link->their_file, 0, is_file_due ? 1U : 0U);
}
