/* Ending every rank of a job, with or without a launcher's help. */
#ifndef PPI_BOOTSTRAP_ABORT_H
#define PPI_BOOTSTRAP_ABORT_H

#include "bootstrap/tree/tree.h"

/* Writes out what stdout and stderr hold, unless that would mean waiting. */
void ppi_abort_flush_output(void);
/* Ends this process alone. */
_Noreturn void ppi_abort_exit(int exit_code);

/* Starts an abort from this rank. Takes the lock. */
_Noreturn void ppi_abort_job(struct ppi_tree *tree, int exit_code);
/* With the lock held: passes on the abort that was heard, and exits. */
_Noreturn void ppi_abort_obey(struct ppi_tree *tree);
/* Takes the lock. Returns only if no abort has reached this rank. */
void ppi_abort_obey_if_heard(struct ppi_tree *tree);

#endif
