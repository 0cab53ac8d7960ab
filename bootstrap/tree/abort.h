/* Ends every rank of a job, whether or not the launcher helps. */
#pragma once

#include "bootstrap/tree/tree.h"

/* Flushes stdout and stderr, unless that would block. */
void ppi_abort_flush_output(void);
/* Ends only this process. */
_Noreturn void ppi_abort_exit(int exit_code);

/* Starts an abort at this rank. Takes the tree's lock. */
_Noreturn void ppi_abort_job(struct ppi_tree *tree, int exit_code);
/* If an abort has reached this rank, forwards the abort and exits. The caller holds the tree's
 * lock, which stops the process's other threads from reporting losses meanwhile. */
void ppi_abort_if_requested(struct ppi_tree *tree);
