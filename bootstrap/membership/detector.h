/* Finds out which ranks are lost. All of it runs with the tree's lock held. */
#ifndef PPI_BOOTSTRAP_DETECTOR_H
#define PPI_BOOTSTRAP_DETECTOR_H

#include "bootstrap/tree/tree.h"

enum { PPI_GUARD_FDS = PPI_ALL_LIFELINES * PPI_CONTACT_ADDRESSES };

/* At the end of the meeting, with each rank's listing, which it reorders. */
pp_status ppi_guard_prepare(struct ppi_tree *tree, struct ppi_boot_contact *listings);
/* After the last allgather, since from now on lifelines are replaced. */
void ppi_guard_begin(struct ppi_tree *tree, ppi_loss_reporter report, void *context);
/* Tells the others that this rank is lost, and why: this thread's last error. */
void ppi_guard_give_up(struct ppi_tree *tree);
/* Calls that rank, to find out whether it is lost. */
void ppi_guard_doubt(struct ppi_tree *tree, int rank);
/* A lane has lost that rank. If it still runs, one of the two is expelled. */
void ppi_guard_note_loss(struct ppi_tree *tree, int rank, bool is_own_fault);

/* For the thread. Adds at most PPI_GUARD_FDS entries to poll at `fds[*count]`, and returns the
 * time, by the guard's clock, by which to tend again. */
uint64_t ppi_guard_tend(struct ppi_tree *tree, struct pollfd *fds, size_t *count);

#endif
