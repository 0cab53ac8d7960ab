/* Errands: work that any thread leaves for a lane's next pass. */
#ifndef PPI_WORK_ITEM_H
#define PPI_WORK_ITEM_H

#include "core/state/job.h"

/* Takes no lock, cannot fail, and wakes the lane. Errands run in the order of posting. */
void ppi_work_item_post(pp_port *lane, struct ppi_work_item *item);
/* The same for one that runs no callback, so that the background thread may run it, even ahead of
 * earlier errands. */
void ppi_work_item_post_send(pp_port *lane, struct ppi_work_item *item);

/* A lane with errands may not sleep, and is not at rest. Ask once wakes are forgotten. */
static inline bool ppi_has_work_items(const pp_port *lane)
{
    return atomic_load(&lane->work_items) != NULL;
}

/* Runs those that are posted now; what they post in turn waits for the next pass. */
void ppi_work_items_run(pp_port *lane);

#endif
