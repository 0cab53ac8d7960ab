/* Collects the descriptors and deadlines of one iteration, and waits for them with ppoll. */
#include "tools/pprun/util/poller.h"

#include <errno.h>
#include <stdlib.h>

#include "system/deadline.h"
#include "tools/pprun/util/system.h"

void poller_watch(struct poller *poller, int fd, short events, void (*ready)(void *context),
                  void *context)
{
    if (fd < 0)
        return;
    if (poller->count == poller->capacity) {
        poller->capacity = 2 * poller->capacity + 16;
        poller->fds = reallocate(poller->fds, poller->capacity, sizeof *poller->fds);
        poller->watches = reallocate(poller->watches, poller->capacity, sizeof *poller->watches);
    }
    poller->fds[poller->count] = (struct pollfd){.fd = fd, .events = events};
    poller->watches[poller->count++] = (struct watch){ready, context};
}

void poller_wake_at(struct poller *poller, uint64_t deadline)
{
    if (deadline && (!poller->wake_at || deadline < poller->wake_at))
        poller->wake_at = deadline;
}

void poller_wait(struct poller *poller)
{
    const struct timespec timeout = ppi_timespec(ppi_time_until(poller->wake_at));
    int ready = ppoll(poller->fds, poller->count, poller->wake_at ? &timeout : NULL, NULL);
    if (ready < 0 && errno != EINTR)
        die("poll");
    for (size_t i = 0; ready > 0 && i < poller->count; i++)
        if (poller->fds[i].revents)
            poller->watches[i].ready(poller->watches[i].context);
    poller->count = 0;
    poller->wake_at = 0;
}

void poller_free(struct poller *poller)
{
    free(poller->fds);
    free(poller->watches);
}

bool deadline_passed(uint64_t *deadline)
{
    if (!*deadline || ppi_clock_now() < *deadline)
        return false;
    *deadline = 0;
    return true;
}
