/* Keeps a lane's errands on a stack, which any thread pushes on and the lane takes whole. */
#include "core/state/work_item.h"

#include "core/engine/background.h"
#include "core/state/postponed.h"

static void post(pp_port *lane, struct ppi_errand *errand)
{
    struct ppi_errand *top = atomic_load_explicit(&lane->errands, memory_order_relaxed);
    do
        errand->next = top;
    while (!atomic_compare_exchange_weak(&lane->errands, &top, errand));
    /* Whoever posted the first has woken the lane. */
    if (top)
        return;
    lane->waiter->ops->wake(lane->waiter, PPI_ALL_WAKE_FDS);
    ppi_background_note_errand(lane);
}

void ppi_errand_post(pp_port *lane, struct ppi_errand *errand)
{
    errand->only_sends = false;
    post(lane, errand);
}

void ppi_errand_post_send(pp_port *lane, struct ppi_errand *errand)
{
    errand->only_sends = true;
    post(lane, errand);
}

void ppi_errands_run(pp_port *lane)
{
    struct ppi_errand *oldest = NULL;
    for (struct ppi_errand *top = atomic_exchange(&lane->errands, NULL), *below; top; top = below) {
        below = top->next;
        top->next = oldest;
        oldest = top;
    }
    for (struct ppi_errand *next; oldest; oldest = next) {
        next = oldest->next;
        if (lane->background.postpones && !oldest->only_sends)
            ppi_postpone_errand(lane, oldest);
        else
            oldest->run(lane, oldest);
    }
}
