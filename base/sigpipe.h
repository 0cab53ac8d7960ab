/* Keeps a failed write from ending the program. A write to a closed pipe raises SIGPIPE, and a
 * write past RLIMIT_FSIZE raises SIGXFSZ. The program's signal handlers are left as they are. */
#pragma once

#include <signal.h>

struct ppi_signal_mask {
    sigset_t blocked, pending; /* The thread's sets before ppi_block_sigpipe. */
};

/* One thread calls these before and after its writes. ppi_unblock_sigpipe keeps errno. */
void ppi_block_sigpipe(struct ppi_signal_mask *mask);
void ppi_unblock_sigpipe(const struct ppi_signal_mask *mask);
