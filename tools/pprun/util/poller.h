/* One turn of an event loop: each part says what it waits for, and then all wait together. */
#ifndef PPRUN_POLLER_H
#define PPRUN_POLLER_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct watch {
    void (*ready)(void *context);
    void *context;
};

struct poller {
    struct pollfd *fds;
    struct watch *watches;
    size_t count, capacity;
    uint64_t wake_at; /* 0 for never, here and in every deadline of pprun. */
};

/* For this turn. An earlier callback of the turn may close `fd` before `ready` is called. */
void poller_watch(struct poller *poller, int fd, short events, void (*ready)(void *context),
                  void *context);
void poller_wake_at(struct poller *poller, uint64_t deadline);
/* Sleeps, runs the callbacks in the order given, and forgets them. */
void poller_wait(struct poller *poller);
void poller_free(struct poller *poller);

/* True once, when the deadline has passed; it is then cleared. */
bool deadline_passed(uint64_t *deadline);

#endif
