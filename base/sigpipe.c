/* Blocks the signals that a failed write raises, and discards any that were raised. */
#include "base/sigpipe.h"

#include <errno.h>

static const int signals_of_writes[] = {SIGPIPE, SIGXFSZ, 0};

void ppi_block_sigpipe(struct ppi_signal_mask *mask)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int *number = signals_of_writes; *number; number++)
        sigaddset(&blocked, *number);
    pthread_sigmask(SIG_BLOCK, &blocked, &mask->blocked);
    sigpending(&mask->pending);
}

void ppi_unblock_sigpipe(const struct ppi_signal_mask *mask)
{
    const int error = errno;
    sigset_t ours;
    sigemptyset(&ours);
    /* A signal that was already pending belongs to the program. */
    for (const int *number = signals_of_writes; *number; number++)
        if (!sigismember(&mask->pending, *number))
            sigaddset(&ours, *number);
    while (sigtimedwait(&ours, NULL, &(struct timespec){0}) > 0 || errno == EINTR)
        continue;
    pthread_sigmask(SIG_SETMASK, &mask->blocked, NULL);
    errno = error;
}
