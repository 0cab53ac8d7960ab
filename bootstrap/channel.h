/* Whole messages over one non-blocking TCP connection. */
#ifndef PPI_CHANNEL_H
#define PPI_CHANNEL_H

#include "bootstrap/tree/messages.h"

/* The most that is read from someone who has proved nothing, and from a rank of the job. */
enum { PPI_SMALL_MESSAGE = 1024, PPI_LARGE_MESSAGE = 1 << 30 };

struct ppi_message {
    uint32_t type; /* 0 for none. */
    uint32_t size;
    char *body; /* With a NUL after it. */
};

struct ppi_channel {
    int fd; /* -1 when closed. */
    size_t have;
    struct ppi_message_header header;
    char *body;
};

#define PPI_NO_CHANNEL ((struct ppi_channel){.fd = -1})

enum ppi_reading { PPI_READ_MESSAGE, PPI_READ_LATER, PPI_READ_END };

/* Takes over `fd`. */
struct ppi_channel ppi_channel_open(int fd);
/* Moves it out, leaving it closed. */
struct ppi_channel ppi_channel_take(struct ppi_channel *channel);
/* Accepts one that is closed. */
void ppi_channel_close(struct ppi_channel *channel);

/* Has the kernel ask the other kernel for a sign of life after each `interval` of silence, in whole
 * seconds, and end the channel after `patience` without one. Neither process need run for that,
 * unless there is more to send than the other end has room for. */
void ppi_channel_keep_alive(struct ppi_channel *channel, uint64_t interval, uint64_t patience);
bool ppi_channel_has_unsent_bytes(const struct ppi_channel *channel);

/* Never waits. At the end errno says why: EPROTO for a message over `most` bytes, or ENOMEM. */
enum ppi_reading ppi_channel_read(struct ppi_channel *channel, size_t most,
                                  struct ppi_message *message);
/* Waits for a small message. False, with errno set, at the end or at the deadline. */
bool ppi_channel_await(struct ppi_channel *channel, uint64_t deadline, struct ppi_message *message);

/* False, with errno set, if not all of it was sent by the deadline. */
bool ppi_channel_send(struct ppi_channel *channel, enum ppi_message_type type, const void *body,
                      size_t size, uint64_t deadline);
/* For a small message on an idle connection, which always has room for one. */
bool ppi_channel_say(struct ppi_channel *channel, enum ppi_message_type type, const void *body,
                     size_t size);

/* If the message has this type and exactly this size, copies its body out. */
bool ppi_message_is(const struct ppi_message *message, enum ppi_message_type type, void *body,
                    size_t size);
/* The body, made safe to print. */
const char *ppi_message_text(struct ppi_message *message);
void ppi_message_free(struct ppi_message *message);

#endif
