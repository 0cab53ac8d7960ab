/* Frames messages on a byte stream. */
#include "bootstrap/channel.h"

#include <errno.h>
#include <limits.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "bootstrap/deadline.h"
#include "system/children.h"

struct ppi_channel ppi_channel_open(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ppi_hide_from_children(fd);
    return (struct ppi_channel){.fd = fd};
}

struct ppi_channel ppi_channel_take(struct ppi_channel *channel)
{
    struct ppi_channel taken = *channel;
    *channel = PPI_NO_CHANNEL;
    return taken;
}

void ppi_channel_close(struct ppi_channel *channel)
{
    if (channel->fd >= 0) {
        /* A child that has yet to exec holds a copy, which would hide the close from the other end.
         */
        shutdown(channel->fd, SHUT_WR);
        ppi_close_hidden(channel->fd);
    }
    free(channel->body);
    *channel = PPI_NO_CHANNEL;
}

void ppi_channel_keep_alive(struct ppi_channel *channel, uint64_t interval, uint64_t patience)
{
    const int seconds = (int)(interval / PPI_SECOND);
    const int milliseconds = (int)ppi_min(patience / PPI_MILLISECOND, INT_MAX);
    setsockopt(channel->fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(channel->fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    /* Unlike a count of probes, this also holds while bytes await their acknowledgement. */
    setsockopt(channel->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
    setsockopt(channel->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

bool ppi_channel_has_unsent_bytes(const struct ppi_channel *channel)
{
    int unsent = 0;
    return ioctl(channel->fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0;
}

/* Reads on until `into` is full. It holds the message's bytes from offset `start`. */
static enum ppi_reading fill(struct ppi_channel *channel, void *into, size_t start, size_t size)
{
    while (channel->have < start + size) {
        size_t done = channel->have - start;
        ssize_t got = recv(channel->fd, (char *)into + done, size - done, 0);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return PPI_READ_LATER;
        if (got == 0)
            errno = ECONNRESET;
        if (got <= 0)
            return PPI_READ_END;
        channel->have += (size_t)got;
    }
    return PPI_READ_MESSAGE;
}

enum ppi_reading ppi_channel_read(struct ppi_channel *channel, size_t most,
                                  struct ppi_message *message)
{
    const struct ppi_message_header *header = &channel->header;
    enum ppi_reading reading = fill(channel, &channel->header, 0, sizeof *header);
    if (reading != PPI_READ_MESSAGE)
        return reading;
    if (header->size > most) {
        errno = EPROTO;
        return PPI_READ_END;
    }
    if (!channel->body)
        channel->body = calloc((size_t)header->size + 1, 1);
    if (!channel->body)
        return PPI_READ_END;

    reading = fill(channel, channel->body, sizeof *header, header->size);
    if (reading == PPI_READ_MESSAGE) {
        *message = (struct ppi_message){header->type, header->size, channel->body};
        *channel = (struct ppi_channel){.fd = channel->fd};
    }
    return reading;
}

static bool wait_for(const struct ppi_channel *channel, short events, uint64_t deadline)
{
    if (ppi_time_until(deadline) == 0) {
        errno = ETIMEDOUT;
        return false;
    }
    ppi_poll_until(&(struct pollfd){.fd = channel->fd, .events = events}, 1, deadline);
    return true;
}

bool ppi_channel_await(struct ppi_channel *channel, uint64_t deadline, struct ppi_message *message)
{
    enum ppi_reading reading;
    do
        reading = ppi_channel_read(channel, PPI_SMALL_MESSAGE, message);
    while (reading == PPI_READ_LATER && wait_for(channel, POLLIN, deadline));
    return reading == PPI_READ_MESSAGE;
}

bool ppi_channel_send(struct ppi_channel *channel, enum ppi_message_type type, const void *body,
                      size_t size, uint64_t deadline)
{
    struct ppi_message_header header = {type, (uint32_t)size};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    while (parts[0].iov_len + parts[1].iov_len > 0) {
        ssize_t sent =
            sendmsg(channel->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
        if (sent < 0 &&
            ((errno != EAGAIN && errno != EINTR) || !wait_for(channel, POLLOUT, deadline)))
            return false;
        for (size_t i = 0; i < 2 && sent > 0; i++) {
            size_t step = ppi_min((size_t)sent, parts[i].iov_len);
            parts[i] = (struct iovec){(char *)parts[i].iov_base + step, parts[i].iov_len - step};
            sent -= (ssize_t)step;
        }
    }
    return true;
}

bool ppi_channel_say(struct ppi_channel *channel, enum ppi_message_type type, const void *body,
                     size_t size)
{
    return ppi_channel_send(channel, type, body, size, 0);
}

bool ppi_message_is(const struct ppi_message *message, enum ppi_message_type type, void *body,
                    size_t size)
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
