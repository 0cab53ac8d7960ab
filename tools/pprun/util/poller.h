/* The wait of an event loop. In each iteration, every module registers its descriptors and
 * deadlines anew, and then poller_wait sleeps on all of them.
 *
 * Every deadline in pprun is in nanoseconds on the monotonic clock, and 0 means no deadline. */
#pragma once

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
    uint64_t wake_at;
};

/* Ignores an `fd` of -1. An earlier callback of the iteration may close `fd` before `ready` runs.
 */
void poller_watch(struct poller *poller, int fd, short events, void (*ready)(void *context),
                  void *context);
void poller_wake_at(struct poller *poller, uint64_t deadline);
/* Sleeps, runs the callbacks in the order of their registration, and clears the registrations. */
void poller_wait(struct poller *poller);
void poller_free(struct poller *poller);

/* Clears a deadline that has passed, and so returns true only once for each deadline. */
bool deadline_passed(uint64_t *deadline);
