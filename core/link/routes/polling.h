/* Chooses the rails that a progress round polls. On tcp each poll is a system call, so every round
 * polls only the rails that carry frames or were busy lately. The other rails with links are polled
 * round-robin. */
#pragma once

#include "core/state/job.h"

/* In both functions, the array `rails` ends with NULL. */
static inline bool ppi_rails_have(struct ppi_rail *const *rails, const struct ppi_rail *rail)
{
    while (*rails && *rails != rail)
        rails++;
    return *rails != NULL;
}

static inline void ppi_rails_add(struct ppi_rail **rails, struct ppi_rail *rail)
{
    while (*rails && *rails != rail)
        rails++;
    *rails = rail;
}

/* Has every progress round poll the rail, at least until the next tick of the coarse clock. Safe
 * inside a round. */
static inline void ppi_poll_often(pp_port *lane, struct ppi_rail *rail)
{
    ppi_rails_add(lane->polled, rail);
}

/* Called once a tick, to stop polling the rails that carry no frames. A rail that is still busy is
 * added again by its next event. */
static inline void ppi_poll_only_frames(pp_port *lane)
{
    struct ppi_rail **kept = lane->polled;
    for (struct ppi_rail **next = lane->polled; *next; next++) {
        struct ppi_rail *rail = *next;
        *next = NULL;
        if (rail->carries_frames)
            *kept++ = rail;
    }
}
