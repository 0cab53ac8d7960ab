/* Waiting on the lifelines: in start-up's own calls, and on a thread between and after them. An
 * abort that either one hears ends the process. */
#ifndef PPI_BOOTSTRAP_THREAD_H
#define PPI_BOOTSTRAP_THREAD_H

#include "bootstrap/tree/tree.h"

/* With the lock held: waits for one event, and serves it. `other` is NULL, or a second listener. */
pp_status ppi_tree_wait(struct ppi_tree *tree, struct ppi_listener *other, uint64_t deadline);

pp_status ppi_watcher_start(struct ppi_tree *tree);
/* Has the thread look again, after a change to the tree. */
void ppi_watcher_wake(struct ppi_tree *tree);
/* If it guards the job, waits until every rank has come as far. Does nothing with no thread. */
void ppi_watcher_stop(struct ppi_tree *tree);

#endif
