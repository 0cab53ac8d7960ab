/* What a pass without callbacks, such as the background thread's, leaves for the next full pass.
 *
 * That pass takes it in the order of its arrival, before it polls a rail. So to the rest of the
 * core, a postponed frame is one that had not been read yet. */
#ifndef PPI_POSTPONED_H
#define PPI_POSTPONED_H

#include "core/state/peer.h"

typedef void (*ppi_resume)(struct ppi_peer *peer, const void *bytes, size_t size);

void ppi_postponed_init(pp_port *lane);

/* Copies the bytes, and has `resume` called with the copy, which is aligned to 8. It is called even
 * if the peer is lost by then. False if memory has run out, which loses the peer. */
bool ppi_postpone(struct ppi_peer *peer, ppi_resume resume, const void *bytes, size_t size);
/* Has all of the peer tended then. */
void ppi_postpone_tending(struct ppi_peer *peer);
void ppi_postpone_errand(pp_port *lane, struct ppi_errand *errand);

/* Whether the program's next pass has such work. */
static inline bool ppi_has_postponed(const pp_port *lane)
{
    const struct ppi_background *background = &lane->background;
    return !ppi_list_is_empty(&background->input) || !ppi_list_is_empty(&background->peers) ||
           background->errands || background->events > 0 || background->log_lines.first ||
           !ppi_list_is_empty(&lane->timers.overdue);
}

/* In a pass of the program's. */
void ppi_postponed_run(pp_port *lane);

#endif
