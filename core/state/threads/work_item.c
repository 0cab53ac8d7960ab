/* Keeps a lane's work items on a Treiber stack: any thread pushes, and the lane takes them all. */
#include "core/state/threads/work_item.h"

#include "core/state/threads/background_alarm.h"
#include "core/state/threads/postponed.h"

void ppi_work_item_post(pp_port *lane, struct ppi_work_item *item)
{
    /* The push is sequentially consistent: it publishes the item, and it must precede the read of
     * the background thread's requests below. */
    struct ppi_work_item *top = atomic_load_explicit(&lane->work_items, memory_order_relaxed);
    do
        item->next = top;
    while (!atomic_compare_exchange_weak(&lane->work_items, &top, item));
    /* The thread that pushed the first item has woken the lane. */
    if (top)
        return;
    lane->waiter->ops->wake(lane->waiter, PPI_ALL_WAKE_FDS);
    ppi_background_note_work_item(lane);
}

void ppi_work_items_run(pp_port *lane)
{
    ppi_assert_locked(lane);
    assert(ppi_running_lane == lane);
    struct ppi_work_item *oldest = NULL;
    for (struct ppi_work_item *top = atomic_exchange(&lane->work_items, NULL), *below; top;
         top = below) {
        below = top->next;
        top->next = oldest;
        oldest = top;
    }
    for (struct ppi_work_item *next; oldest; oldest = next) {
        next = oldest->next;
        if (ppi_is_postponing(lane) && !oldest->only_sends)
            ppi_postpone_work_item(lane, oldest);
        else
            oldest->run(lane, oldest);
    }
}
