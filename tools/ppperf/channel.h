/* The TCP connection between a client and its server. No payload goes over it, and no call waits
 * for ever. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct channel {
    int fd;
    const char *other;    /* "client" or "server". */
    int error;            /* Once this is not 0, every call fails. */
    bool awaits_greeting; /* The other side has connected, but has not greeted yet. */
    uint64_t deadline;    /* For the message under way. */
};

enum message_kind {
    MESSAGE_HELLO = 'H', /* The first message in each direction. */
    MESSAGE_TEST = 'T', /* A test's options. If the server accepts them, both sides run the test. */
    MESSAGE_ANSWER = 'A',  /* Why the server refuses, or "". */
    MESSAGE_SHARE = 'S',   /* Sent in each direction, for pp_start_with. */
    MESSAGE_PROBLEM = 'P', /* What the client found wrong with a test that it will not send. */
    MESSAGE_BYE = 'B',
};

bool channel_send(struct channel *channel, enum message_kind kind, const char *text);
/* Returns text from malloc, or NULL after a refusal. */
char *channel_receive(struct channel *channel, enum message_kind *kind);
/* Like channel_receive, where only one kind of message may come next. */
char *channel_expect(struct channel *channel, enum message_kind kind);

/* Both sides send the same number of bytes, and each side gets the other's. */
bool channel_swap(struct channel *channel, const void *mine, void *theirs, size_t size);

/* Checks that the other side is a ppperf with the same protocol. */
bool channel_greet(struct channel *channel);

/* If the channel is broken, refuses with the cause. */
bool channel_check(const struct channel *channel);
