/* A message is its kind in one byte, its size in four big-endian bytes, and then its content. */
#include "channel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "clock.h"
#include "message.h"

#define GREETING "ppperf 1"

enum { HEADER_SIZE = 5, MOST_MESSAGE_SIZE = 1 << 20 };

/* A timeout covers a whole message, so sending slowly gains no time. The timeout for a greeting is
 * shorter, so that a real client is still waiting after the server has dropped a silent
 * connection. */
enum { MESSAGE_SECONDS = 30, GREETING_SECONDS = 3 };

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
    case ETIME:
        return refuse("the %s does not answer; it may be stopped, or not be ppperf",
                      channel->other);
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

static void allow(struct channel *channel, unsigned seconds)
{
    channel->deadline = nanoseconds_now() + seconds * SECOND;
}

/* Call this after a send or a receive has failed. Returns whether to try again. */
static bool await_socket(struct channel *channel, short events)
{
    if (errno != EAGAIN)
        return fail_with(channel, errno);
    const uint64_t now = nanoseconds_now();
    const int milliseconds =
        now < channel->deadline ? (int)((channel->deadline - now) / 1000000) : 0;
    return poll(&(struct pollfd){channel->fd, events, 0}, 1, milliseconds) != 0 ||
           fail_with(channel, ETIME);
}

static bool send_bytes(struct channel *channel, const char *bytes, size_t size, int flags)
{
    while (size > 0 && !channel->error) {
        const ssize_t sent = send(channel->fd, bytes, size, flags | MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && !await_socket(channel, POLLOUT))
            return false;
        if (sent > 0)
            bytes += sent, size -= (size_t)sent;
    }
    return channel_check(channel);
}

static bool receive_bytes(struct channel *channel, char *bytes, size_t size)
{
    while (size > 0 && !channel->error) {
        const ssize_t got = recv(channel->fd, bytes, size, MSG_DONTWAIT);
        if (got == 0)
            return fail_with(channel, EPIPE);
        if (got < 0 && !await_socket(channel, POLLIN))
            return false;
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
    allow(channel, MESSAGE_SECONDS);
    char header[HEADER_SIZE] = {(char)kind};
    memcpy(header + 1, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    return send_bytes(channel, header, sizeof header, size > 0 ? MSG_MORE : 0) &&
           send_bytes(channel, bytes, size, 0);
}

static bool receive_header(struct channel *channel, enum message_kind *kind, size_t *size)
{
    char header[HEADER_SIZE] = {0};
    uint32_t size_on_wire;
    allow(channel, channel->awaits_greeting ? GREETING_SECONDS : MESSAGE_SECONDS);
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

/* Both sides send first. The data is far smaller than a socket's buffer, so neither side blocks. */
bool channel_swap(struct channel *channel, const void *mine, void *theirs, size_t size)
{
    enum message_kind kind;
    size_t their_size;
    return send_message(channel, MESSAGE_SHARE, mine, size) &&
           receive_header(channel, &kind, &their_size) &&
           ((kind == MESSAGE_SHARE && their_size == size) || fail_with(channel, EPROTO)) &&
           receive_bytes(channel, theirs, size);
}

bool channel_greet(struct channel *channel)
{
    char *theirs = channel_send(channel, MESSAGE_HELLO, GREETING)
                       ? channel_expect(channel, MESSAGE_HELLO)
                       : NULL;
    const bool matches = theirs && (strcmp(theirs, GREETING) == 0 || fail_with(channel, EPROTO));
    free(theirs);
    channel->awaits_greeting = false;
    return matches;
}
