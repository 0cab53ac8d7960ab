/* Waiting on the lifelines: in start-up's own calls, and on a thread between and after them. An
 * abort that either one hears ends the process. */
#ifndef PPI_WATCH_H
#define PPI_WATCH_H

#include "bootstrap/tree.h"

/* With the lock held: waits for one event, and serves it. `other` is NULL, or a second door. */
pp_status ppi_tree_wait(struct ppi_tree *tree, struct ppi_door *other, uint64_t deadline);

pp_status ppi_watch_start(struct ppi_tree *tree);
/* Does nothing if it was never started. */
void ppi_watch_stop(struct ppi_tree *tree);

#endif
