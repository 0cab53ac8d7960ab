/* A message is its kind in one byte, its size in four with the highest first, and its bytes. */
#include "channel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "message.h"

#define GREETING "ppperf 1"

enum { HEADER_SIZE = 5, MOST_MESSAGE_SIZE = 1 << 20 };

/* A client outwaits a stranger that holds up its server. */
enum { SERVER_GREETING_SECONDS = 3, CLIENT_GREETING_SECONDS = 10 };

bool channel_check(const struct channel *channel)
{
    switch (channel->error) {
    case 0:
        return true;
    case EPIPE:
    case ECONNRESET:
        return refuse("the %s closed the connection", channel->other);
    case EPROTO:
        return refuse("the %s is not ppperf, or is another version of it", channel->other);
    case EAGAIN:
        return refuse("the %s sent no greeting; it may not be ppperf", channel->other);
    default:
        return refuse("lost the connection to the %s: %s", channel->other,
                      strerror(channel->error));
    }
}

static bool fail_with(struct channel *channel, int error)
{
    if (!channel->error)
        channel->error = error;
    /* The other side may be waiting for a message. */
    shutdown(channel->fd, SHUT_RDWR);
    channel_check(channel);
    return false;
}

static bool send_bytes(struct channel *channel, const char *bytes, size_t size, int flags)
{
    while (size > 0 && !channel->error) {
        const ssize_t sent = send(channel->fd, bytes, size, flags | MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return fail_with(channel, errno);
        if (sent > 0)
            bytes += sent, size -= (size_t)sent;
    }
    return channel_check(channel);
}

static bool receive_bytes(struct channel *channel, char *bytes, size_t size)
{
    while (size > 0 && !channel->error) {
        const ssize_t got = recv(channel->fd, bytes, size, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return fail_with(channel, got == 0 ? EPIPE : errno);
        if (got > 0)
            bytes += got, size -= (size_t)got;
    }
    return channel_check(channel);
}

static bool send_message(struct channel *channel, enum message_kind kind, const void *bytes,
                         size_t size)
{
    if (size > MOST_MESSAGE_SIZE)
        return fail_with(channel, EMSGSIZE);
    char header[HEADER_SIZE] = {(char)kind};
    memcpy(header + 1, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    return send_bytes(channel, header, sizeof header, size > 0 ? MSG_MORE : 0) &&
           send_bytes(channel, bytes, size, 0);
}

static bool receive_header(struct channel *channel, enum message_kind *kind, size_t *size)
{
    char header[HEADER_SIZE] = {0};
    uint32_t size_on_wire;
    if (!receive_bytes(channel, header, sizeof header))
        return false;
    memcpy(&size_on_wire, header + 1, sizeof size_on_wire);
    *kind = (enum message_kind)header[0];
    *size = ntohl(size_on_wire);
    return *size <= MOST_MESSAGE_SIZE || fail_with(channel, EPROTO);
}

bool channel_send(struct channel *channel, enum message_kind kind, const char *text)
{
    return send_message(channel, kind, text, strlen(text));
}

char *channel_receive(struct channel *channel, enum message_kind *kind)
{
    size_t size;
    if (!receive_header(channel, kind, &size))
        return NULL;
    char *text = calloc(1, size + 1);
    if (text ? receive_bytes(channel, text, size) : fail_with(channel, ENOMEM))
        return text;
    free(text);
    return NULL;
}

char *channel_expect(struct channel *channel, enum message_kind kind)
{
    enum message_kind found;
    char *text = channel_receive(channel, &found);
    if (!text || found == kind)
        return text;
    free(text);
    fail_with(channel, EPROTO);
    return NULL;
}

/* Both send first. A share is far smaller than a socket's buffer, so neither blocks. */
bool channel_swap(struct channel *channel, const void *mine, void *theirs, size_t size)
{
    enum message_kind kind;
    size_t their_size;
    return send_message(channel, MESSAGE_SHARE, mine, size) &&
           receive_header(channel, &kind, &their_size) &&
           ((kind == MESSAGE_SHARE && their_size == size) || fail_with(channel, EPROTO)) &&
           receive_bytes(channel, theirs, size);
}

static void limit_receives(const struct channel *channel, time_t seconds)
{
    const struct timeval limit = {.tv_sec = seconds};
    setsockopt(channel->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

bool channel_greet(struct channel *channel)
{
    const bool is_server = strcmp(channel->other, "client") == 0;
    limit_receives(channel, is_server ? SERVER_GREETING_SECONDS : CLIENT_GREETING_SECONDS);
    char *theirs = channel_send(channel, MESSAGE_HELLO, GREETING)
                       ? channel_expect(channel, MESSAGE_HELLO)
                       : NULL;
    const bool matches = theirs && (strcmp(theirs, GREETING) == 0 || fail_with(channel, EPROTO));
    free(theirs);
    limit_receives(channel, 0);
    return matches;
}
