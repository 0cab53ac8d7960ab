/* The TCP connection between a client and its server. No payload goes over it, and no call waits
 * for ever. */
#ifndef PPPERF_CHANNEL_H
#define PPPERF_CHANNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct channel {
    int fd;
    const char *other; /* "client" or "server". */
    int error;         /* Once it is not 0, every call fails. */
    bool is_stranger;  /* It has called the server, and has yet to greet it. */
    uint64_t deadline; /* Of the message under way. */
};

enum message_kind {
    MESSAGE_HELLO = 'H',   /* Each way, first. */
    MESSAGE_TEST = 'T',    /* Its options. The server answers, and if it accepts, both run it. */
    MESSAGE_ANSWER = 'A',  /* Why the server refuses, or "". */
    MESSAGE_SHARE = 'S',   /* Each way, for pp_start_with. */
    MESSAGE_PROBLEM = 'P', /* What the client found wrong with a test that it will not send. */
    MESSAGE_BYE = 'B',
};

bool channel_send(struct channel *channel, enum message_kind kind, const char *text);
/* The text is from malloc. NULL is a refusal. */
char *channel_receive(struct channel *channel, enum message_kind *kind);
/* The same, for the one kind that may come next. */
char *channel_expect(struct channel *channel, enum message_kind kind);

/* Each side sends as many bytes, and gets the other's. */
bool channel_swap(struct channel *channel, const void *mine, void *theirs, size_t size);

/* Makes sure that the other side is a ppperf that speaks as this one does. */
bool channel_greet(struct channel *channel);

/* Refuses, with what became of the channel, if it is broken. */
bool channel_check(const struct channel *channel);

#endif
