/* Work items: work that any thread leaves for a lane's next progress round. */
#pragma once

#include "core/state/job.h"

/* Takes no lock, cannot fail, and wakes the lane. Items run in the order of posting, except that
 * the background thread may run an item with `only_sends` ahead of earlier items. */
void ppi_work_item_post(pp_port *lane, struct ppi_work_item *item);

/* A lane with work items may not sleep, and is not idle. To miss no item, a thread asks after it
 * has cleared its wake-up descriptor. */
static inline bool ppi_has_work_items(const pp_port *lane)
{
    return atomic_load(&lane->work_items) != NULL;
}

/* Runs the items that are posted now. Any that they post wait for the next round. */
void ppi_work_items_run(pp_port *lane);
