/* The threads that sleep on a lane, and what a thread that is awake owes them. Each of these needs
 * the lane's lock. */
#ifndef PPI_SLEEP_H
#define PPI_SLEEP_H

#include "core/state/job.h"

/* False if the lane has work for this thread. Otherwise fills the berth, and lowers `deadline` to
 * the lane's next timer. The thread may then unlock quietly and sleep, and afterwards calls
 * ppi_get_up. */
bool ppi_lie_down(pp_port *lane, bool runs_callbacks, struct ppi_sleeper *sleeper,
                  uint64_t *deadline);
void ppi_get_up(const struct ppi_sleeper *sleeper);

/* The same for the program's event loop, which never says that it got up. */
bool ppi_lie_down_on_descriptor(pp_port *lane, uint64_t *deadline);

static inline bool ppi_is_descriptor_armed(const pp_port *lane)
{
    return lane->sleepers.unrung >> PPI_EVENT_LOOP_WAKE_FD & 1;
}

/* False if the lane has work that needs no callback. Otherwise the rails' descriptors will turn
 * readable once it has, and `deadline` is lowered to the lane's next timer. */
bool ppi_arm_rails(pp_port *lane, uint64_t *deadline);

/* Leaves the lane so that its sleepers miss nothing: armed again, or with their bells rung. */
void ppi_sleepers_serve(pp_port *lane);

#endif
