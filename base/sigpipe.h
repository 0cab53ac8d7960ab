/* Keeps a failed write from ending the program: one to a closed pipe raises SIGPIPE, and one past
 * RLIMIT_FSIZE raises SIGXFSZ. How the program handles signals is left as it is. */
#ifndef PPI_SIGPIPE_H
#define PPI_SIGPIPE_H

#include <signal.h>

struct ppi_signal_mask {
    sigset_t blocked, pending; /* As they were. */
};

/* These go around the writes, on one thread. The second keeps errno. */
void ppi_block_sigpipe(struct ppi_signal_mask *mask);
void ppi_unblock_sigpipe(const struct ppi_signal_mask *mask);

#endif
