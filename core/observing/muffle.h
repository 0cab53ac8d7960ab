/* Keeps a failed write from ending the program: one to a closed pipe raises SIGPIPE, and one past
 * RLIMIT_FSIZE raises SIGXFSZ. How the program handles signals is left as it is. */
#ifndef PPI_MUFFLE_H
#define PPI_MUFFLE_H

#include <signal.h>

struct ppi_muffle {
    sigset_t mask, pending; /* As they were. */
};

/* These go around the writes, on one thread. The second keeps errno. */
void ppi_muffle_begin(struct ppi_muffle *muffle);
void ppi_muffle_end(const struct ppi_muffle *muffle);

#endif
