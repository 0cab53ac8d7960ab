/* Frames messages on a socket. The header and the body are written and read separately, so a
 * SOCK_SEQPACKET socket works as well as a byte stream. */
#include "system/net/channel.h"

#include <errno.h>
#include <limits.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "system/children.h"
#include "system/deadline.h"

struct ppi_channel ppi_channel_open(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ppi_hide_from_children(fd);
    return (struct ppi_channel){.fd = fd};
}

int ppi_channel_watch(struct ppi_channel *channel, struct ppi_epoll_target epoll, uint32_t events)
{
    const int operation = channel->epoll.tag ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event interest = {.events = events, .data.ptr = epoll.tag};
    if (epoll.tag && epoll_ctl(epoll.set, operation, channel->fd, &interest) != 0)
        return errno;
    channel->epoll = epoll;
    return 0;
}

struct ppi_channel ppi_channel_take(struct ppi_channel *channel)
{
    if (channel->epoll.tag)
        epoll_ctl(channel->epoll.set, EPOLL_CTL_DEL, channel->fd, NULL);
    struct ppi_channel taken = *channel;
    taken.epoll.tag = NULL;
    *channel = PPI_NO_CHANNEL;
    return taken;
}

/* A child process that has yet to exec holds a copy of the socket. Closing alone would then neither
 * take the socket out of its epoll set nor end the connection. */
void ppi_channel_close(struct ppi_channel *channel)
{
    const struct ppi_channel closed = ppi_channel_take(channel);
    if (closed.fd >= 0) {
        shutdown(closed.fd, SHUT_WR);
        ppi_close_hidden(closed.fd);
    }
    free(closed.body);
}

void ppi_channel_keep_alive(struct ppi_channel *channel, uint64_t interval, uint64_t patience)
{
    const int seconds = (int)(interval / PPI_SECOND);
    const int milliseconds = (int)ppi_min(patience / PPI_MILLISECOND, INT_MAX);
    setsockopt(channel->fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(channel->fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    /* Unlike a count of probes, this timeout also applies while sent bytes are unacknowledged. */
    setsockopt(channel->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
    setsockopt(channel->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

bool ppi_channel_has_unsent_bytes(const struct ppi_channel *channel)
{
    int unsent = 0;
    return ioctl(channel->fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0;
}

/* Reads until `into` is full. `into` receives the message's bytes from offset `start` on. */
static enum ppi_read_result fill(struct ppi_channel *channel, void *into, size_t start, size_t size)
{
    while (channel->received < start + size) {
        size_t done = channel->received - start;
        ssize_t got = recv(channel->fd, (char *)into + done, size - done, 0);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return PPI_READ_LATER;
        if (got == 0)
            errno = ECONNRESET;
        if (got <= 0)
            return PPI_READ_END;
        channel->received += (size_t)got;
    }
    return PPI_READ_MESSAGE;
}

static enum ppi_read_result read_header(struct ppi_channel *channel, size_t most)
{
    assert(channel->fd >= 0);
    const enum ppi_read_result result = fill(channel, &channel->header, 0, sizeof channel->header);
    if (result != PPI_READ_MESSAGE || channel->header.size <= most)
        return result;
    errno = EPROTO;
    return PPI_READ_END;
}

enum ppi_read_result ppi_channel_read_into(struct ppi_channel *channel, void *body, size_t most,
                                           struct ppi_message *message)
{
    const struct ppi_message_header *header = &channel->header;
    enum ppi_read_result result = read_header(channel, most);
    if (result == PPI_READ_MESSAGE)
        result = fill(channel, body, sizeof *header, header->size);
    if (result == PPI_READ_MESSAGE) {
        *message = (struct ppi_message){header->type, header->size, body};
        channel->received = 0;
    }
    return result;
}

enum ppi_read_result ppi_channel_read(struct ppi_channel *channel, size_t most,
                                      struct ppi_message *message)
{
    enum ppi_read_result result = read_header(channel, most);
    if (result != PPI_READ_MESSAGE)
        return result;
    if (!channel->body)
        channel->body = calloc((size_t)channel->header.size + 1, 1);
    if (!channel->body)
        return PPI_READ_END;
    result = ppi_channel_read_into(channel, channel->body, most, message);
    if (result == PPI_READ_MESSAGE)
        channel->body = NULL;
    return result;
}

/* Returns how many of the bytes were sent. If that is not all, errno says why. */
static size_t send_bytes(int fd, const void *bytes, size_t size, int flags, uint64_t deadline)
{
    size_t done = 0;
    while (done < size) {
        const ssize_t sent =
            send(fd, (const char *)bytes + done, size - done, flags | MSG_NOSIGNAL);
        if (sent >= 0) {
            done += (size_t)sent;
        } else if (errno != EAGAIN && errno != EINTR) {
            break;
        } else if (ppi_time_until(deadline) == 0) {
            errno = ETIMEDOUT;
            break;
        } else {
            ppi_poll_until(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, deadline);
        }
    }
    return done;
}

bool ppi_channel_send(struct ppi_channel *channel, uint32_t type, const void *body, size_t size,
                      uint64_t deadline)
{
    const struct ppi_message_header header = {type, (uint32_t)size};
    /* MSG_MORE makes TCP put the header in one segment with the body. */
    size_t sent = send_bytes(channel->fd, &header, sizeof header, size ? MSG_MORE : 0, deadline);
    if (sent == sizeof header)
        sent += send_bytes(channel->fd, body, size, 0, deadline);
    /* Whatever followed part of a message would be misread, so the peer must see the end. */
    if (sent > 0 && sent < sizeof header + size && errno == ETIMEDOUT)
        shutdown(channel->fd, SHUT_WR);
    return sent == sizeof header + size;
}

bool ppi_channel_send_now(struct ppi_channel *channel, uint32_t type, const void *body, size_t size)
{
    return ppi_channel_send(channel, type, body, size, 0);
}

bool ppi_message_is(const struct ppi_message *message, uint32_t type, void *body, size_t size)
{
    if (message->type != type || message->size != size)
        return false;
    if (size > 0)
        memcpy(body, message->body, size);
    return true;
}

const char *ppi_message_text(struct ppi_message *message)
{
    for (char *at = message->body; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return message->body;
}

void ppi_message_free(struct ppi_message *message)
{
    free(message->body);
    *message = (struct ppi_message){0};
}
