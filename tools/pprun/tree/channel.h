/* Messages over a pair of descriptors, without ever blocking, and heartbeats to notice silence. */
#ifndef PPRUN_CHANNEL_H
#define PPRUN_CHANNEL_H

#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/poller.h"

struct channel {
    int in, out; /* Each is -1 after its end, or an error. */
    struct buffer received, unsent;
    bool garbled;
    size_t uncredited; /* Bytes of OUTPUT sent, less the CREDIT received. */
    uint64_t next_beat;
    uint64_t silent_beats;
};

/* Takes over both descriptors. */
void channel_open(struct channel *channel, int in, int out);
/* Drops what was not sent. */
void channel_close(struct channel *channel);

/* Queues the message; with nobody left to read it, drops it. */
void channel_send(struct channel *channel, const struct message *message);
/* A sink that does the same. */
struct sink channel_sink(struct channel *channel);
/* Writes as much as there is room for. */
void channel_flush(struct channel *channel);
/* Flushes, and has the poller do this turn's reading and writing. */
void channel_watch(struct channel *channel, struct poller *poller);

/* The next message that has arrived whole, valid until the next turn. HEARTBEAT and CREDIT are
 * dealt with here. Bytes that are no message set `garbled`, and end the input. */
bool channel_receive(struct channel *channel, struct message *message);
bool channel_has_credit(const struct channel *channel);

/* Sends a heartbeat if one is due; the first call starts them. */
void channel_beat(struct channel *channel);
/* Whether its silence is more than an outage of `peer_timeout` could explain. */
bool channel_is_silent(const struct channel *channel, uint64_t peer_timeout);

/* Delivers a message whose data is a sentence. */
void sink_printf(struct sink sink, enum message_type type, int value, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#endif
