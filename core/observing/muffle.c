/* Blocks the signals of a failed write, and takes back those that it raised. */
#include "core/observing/muffle.h"

#include <errno.h>

static const int signals_of_writes[] = {SIGPIPE, SIGXFSZ, 0};

void ppi_muffle_begin(struct ppi_muffle *muffle)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int *number = signals_of_writes; *number; number++)
        sigaddset(&blocked, *number);
    pthread_sigmask(SIG_BLOCK, &blocked, &muffle->mask);
    sigpending(&muffle->pending);
}

void ppi_muffle_end(const struct ppi_muffle *muffle)
{
    const int error = errno;
    sigset_t ours;
    sigemptyset(&ours);
    /* One that was pending before is the program's. */
    for (const int *number = signals_of_writes; *number; number++)
        if (!sigismember(&muffle->pending, *number))
            sigaddset(&ours, *number);
    while (sigtimedwait(&ours, NULL, &(struct timespec){0}) > 0 || errno == EINTR)
        continue;
    pthread_sigmask(SIG_SETMASK, &muffle->mask, NULL);
    errno = error;
}
