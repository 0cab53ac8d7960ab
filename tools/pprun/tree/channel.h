/* Sends and receives messages over a pair of descriptors, and never blocks. A channel also counts
 * the credit for OUTPUT, and exchanges heartbeats to detect a peer that has gone silent. */
#pragma once

#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/poller.h"

struct channel {
    int in, out; /* Each becomes -1 at end of file or after an error. */
    struct buffer received, unsent;
    bool garbled;      /* The peer has sent bytes that are not a message. */
    size_t uncredited; /* Bytes of OUTPUT sent, less the CREDIT received. */
    uint64_t next_heartbeat;
    uint64_t missed_heartbeats; /* Heartbeat intervals since the peer's last byte. */
};

/* Takes ownership of both descriptors. */
void channel_open(struct channel *channel, int in, int out);
/* Drops what was not sent. */
void channel_close(struct channel *channel);

/* Queues the message, or drops it if the peer has closed its end. */
void channel_send(struct channel *channel, const struct message *message);
/* Returns a sink that calls channel_send. */
struct sink channel_sink(struct channel *channel);
/* Writes as much as there is room for. */
void channel_flush(struct channel *channel);
/* Flushes, and registers the descriptors so that poller_wait reads and writes them. */
void channel_watch(struct channel *channel, struct poller *poller);

/* Takes the next complete message, whose data is valid until the next poller_wait. It consumes
 * HEARTBEAT and CREDIT itself. Bytes that are not a message set `garbled` and close the input. */
bool channel_receive(struct channel *channel, struct message *message);
bool channel_has_credit(const struct channel *channel);

/* Sends a heartbeat if one is due. A channel sends none before the first call. */
void channel_heartbeat(struct channel *channel);
/* Whether the peer has been silent for longer than an outage of `peer_timeout` could explain. */
bool channel_is_silent(const struct channel *channel, uint64_t peer_timeout);

void sink_send(struct sink sink, const struct message *message);
/* Sends a message whose data is the formatted text. */
void sink_printf(struct sink sink, enum message_type type, int value, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
