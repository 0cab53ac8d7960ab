/* The framing of messages, their credit, and heartbeats. */
#include "tools/pprun/tree/channel.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/pprun/util/system.h"

enum { SPARE_HEARTBEATS = 3 };

void channel_open(struct channel *channel, int in, int out)
{
    *channel = (struct channel){.in = in, .out = out};
    set_nonblocking(in);
    set_nonblocking(out);
}

void channel_close(struct channel *channel)
{
    close_fd(&channel->in);
    close_fd(&channel->out);
    buffer_free(&channel->received);
    buffer_free(&channel->unsent);
    channel->next_heartbeat = 0;
}

void channel_send(struct channel *channel, const struct message *message)
{
    if (channel->out < 0)
        return;
    buffer_append_u32(&channel->unsent, message->type);
    buffer_append_u32(&channel->unsent, message->rank);
    buffer_append_u32(&channel->unsent, message->value);
    buffer_append_u32(&channel->unsent, (uint32_t)message->size);
    buffer_append(&channel->unsent, message->data, message->size);
    if (message->type == OUTPUT)
        channel->uncredited += message->size;
}

static void deliver(void *context, const struct message *message)
{
    channel_send(context, message);
}

struct sink channel_sink(struct channel *channel)
{
    return (struct sink){deliver, channel};
}

void channel_flush(struct channel *channel)
{
    if (channel->unsent.size && buffer_write(&channel->unsent, channel->out) < 0 &&
        errno != EAGAIN) {
        close_fd(&channel->out);
        buffer_free(&channel->unsent);
    }
}

static void on_writable(void *context)
{
    channel_flush(context);
}

static void on_readable(void *context)
{
    struct channel *channel = context;
    ssize_t count = buffer_read(&channel->received, channel->in);
    if (count > 0)
        channel->missed_heartbeats = 0;
    else if (count == 0 || errno != EAGAIN)
        close_fd(&channel->in);
}

void channel_watch(struct channel *channel, struct poller *poller)
{
    channel_flush(channel);
    poller_watch(poller, channel->in, POLLIN, on_readable, channel);
    if (channel->unsent.size)
        poller_watch(poller, channel->out, POLLOUT, on_writable, channel);
    poller_wake_at(poller, channel->next_heartbeat);
}

static bool is_well_formed(const struct channel *channel, const struct message *message)
{
    if ((unsigned)message->type >= MESSAGE_TYPES || message->size > MAX_MESSAGE_SIZE)
        return false;
    switch (message->type) {
    case CREDIT:
        return message->value <= channel->uncredited;
    case OUTPUT:
        return message->value == STDOUT_FILENO || message->value == STDERR_FILENO;
    case SIGNAL:
    case END:
        return message->value < NSIG;
    default:
        return message->value <= UINT8_MAX;
    }
}

bool channel_receive(struct channel *channel, struct message *message)
{
    struct buffer *received = &channel->received;
    while (received->size >= MESSAGE_HEADER_SIZE) {
        const char *header = received->data;
        *message = (struct message){.type = (enum message_type)load_u32(header),
                                    .rank = load_u32(header + 4),
                                    .value = load_u32(header + 8),
                                    .size = load_u32(header + 12),
                                    .data = header + MESSAGE_HEADER_SIZE};
        if (!is_well_formed(channel, message)) {
            channel->garbled = true;
            close_fd(&channel->in);
            buffer_free(received);
            return false;
        }
        if (received->size - MESSAGE_HEADER_SIZE < message->size)
            return false;
        buffer_consume(received, MESSAGE_HEADER_SIZE + message->size);
        if (message->type == CREDIT)
            channel->uncredited -= message->value;
        else if (message->type != HEARTBEAT)
            return true;
    }
    return false;
}

bool channel_has_credit(const struct channel *channel)
{
    return channel->uncredited < OUTPUT_WINDOW || channel->out < 0;
}

void channel_heartbeat(struct channel *channel)
{
    uint64_t now = ppi_clock_now();
    if (now < channel->next_heartbeat)
        return;
    /* Silence is counted in heartbeats and not in seconds, so that the time for which this process
     * was stopped is not held against the peer. A scheduler may suspend a whole job for hours. */
    channel->next_heartbeat = now + HEARTBEAT_INTERVAL;
    channel->missed_heartbeats++;
    if (channel->unsent.size == 0)
        channel_send(channel, &(struct message){.type = HEARTBEAT});
}

bool channel_is_silent(const struct channel *channel, uint64_t peer_timeout)
{
    /* TCP doubles its retransmission timeout after each try, so ssh may stay silent for twice as
     * long as the outage. The heartbeat intervals before and after the outage add to that. */
    return channel->missed_heartbeats >= SPARE_HEARTBEATS + 2 * peer_timeout / HEARTBEAT_INTERVAL;
}

void sink_send(struct sink sink, const struct message *message)
{
    sink.deliver(sink.context, message);
}

void sink_printf(struct sink sink, enum message_type type, int value, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    sink_send(sink,
              &(struct message){
                  .type = type, .value = (uint32_t)value, .data = text, .size = strlen(text)});
    free(text);
}
