/* A channel carries whole, typed messages over one non-blocking socket. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The largest message that is read from an unauthenticated peer, and from a rank of the job. */
enum { PPI_SMALL_MESSAGE = 1024, PPI_LARGE_MESSAGE = 1 << 30 };

/* The messages of system/net itself. The header, the first word of HELLO, and REFUSAL are the same
 * in every release, so that any two releases can tell each other that they differ. */
enum {
    PPI_NET_HELLO = 0x70726170, /* "parp". handshake.h describes the first four. */
    PPI_NET_CHALLENGE,
    PPI_NET_PROOF,
    PPI_NET_WELCOME,
    /* A listener sends one of the next four in place of an answer, and closes the connection. */
    PPI_NET_WRONG_LISTENER, /* Empty: the connector is looking for some other listener. */
    PPI_NET_REFUSAL,        /* The reason, as text. */
    PPI_NET_NO_FILES,       /* Empty: the listener has no descriptor for the connection. */
    PPI_NET_DECLINED,       /* Empty: the listener does not want the connection at present. */
    PPI_FIRST_USER_MESSAGE, /* The users of a channel number their messages from here. */
};

struct ppi_message_header {
    uint32_t type;
    uint32_t size; /* Of the body, which follows the header. */
};
static_assert(sizeof(struct ppi_message_header) == 8, "wire format");

struct ppi_message {
    uint32_t type; /* 0 if there is no message. */
    uint32_t size;
    char *body; /* A NUL follows the body. */
};

/* An epoll set, and the `data.ptr` that its events are to carry. All zeros stands for no set. */
struct ppi_epoll_target {
    int set;
    void *tag;
};

struct ppi_channel {
    int fd; /* -1 if the channel is closed. */
    struct ppi_epoll_target epoll;
    /* The message that is arriving. `received` counts its header too. */
    size_t received;
    struct ppi_message_header header;
    char *body;
};

#define PPI_NO_CHANNEL ((struct ppi_channel){.fd = -1})

enum ppi_read_result { PPI_READ_MESSAGE, PPI_READ_LATER, PPI_READ_END };

/* The channel takes over `fd`, and keeps it from child processes. */
struct ppi_channel ppi_channel_open(int fd);
/* Has the set report `events` of the channel, until the channel is closed or taken. Does nothing if
 * `epoll` is all zeros. Returns 0 or an errno. */
int ppi_channel_watch(struct ppi_channel *channel, struct ppi_epoll_target epoll, uint32_t events);
/* Moves the connection out of `channel`, which is left closed. */
struct ppi_channel ppi_channel_take(struct ppi_channel *channel);
/* Accepts a channel that is already closed. */
void ppi_channel_close(struct ppi_channel *channel);

/* Turns on TCP keepalive: the kernel sends a probe after each `interval` of silence, in whole
 * seconds, and ends the connection after `patience` with no answer. Neither process has to run for
 * that to work, unless there is more to send than the receiver has room for. */
void ppi_channel_keep_alive(struct ppi_channel *channel, uint64_t interval, uint64_t patience);
bool ppi_channel_has_unsent_bytes(const struct ppi_channel *channel);

/* Never waits. With PPI_READ_END, errno says why: ECONNRESET if the peer has closed the connection,
 * and EPROTO if a message is longer than `most` bytes. */
enum ppi_read_result ppi_channel_read(struct ppi_channel *channel, size_t most,
                                      struct ppi_message *message);
/* Like ppi_channel_read, but allocates nothing. The caller passes the same `body`, of `most` bytes,
 * until the message is complete. The message is not to be freed, and no NUL follows its body. */
enum ppi_read_result ppi_channel_read_into(struct ppi_channel *channel, void *body, size_t most,
                                           struct ppi_message *message);

/* Returns false, with errno set, if the whole message has not been sent by the deadline. If a part
 * of it was sent, the channel can send no more. */
bool ppi_channel_send(struct ppi_channel *channel, uint32_t type, const void *body, size_t size,
                      uint64_t deadline);
/* Never waits. It is meant for a small message on an idle connection, which has room for one. */
bool ppi_channel_send_now(struct ppi_channel *channel, uint32_t type, const void *body,
                          size_t size);

/* Returns whether the message has this type and exactly this size, and if so copies its body. */
bool ppi_message_is(const struct ppi_message *message, uint32_t type, void *body, size_t size);
/* Replaces the body's unprintable characters, and returns the body. */
const char *ppi_message_text(struct ppi_message *message);
void ppi_message_free(struct ppi_message *message);
