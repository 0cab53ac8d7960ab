/* Which rails a pass polls. On tcp each poll is a system call, so only the rails that carry frames
 * or were lately busy are polled on every pass. The rest, which have links, take turns. */
#ifndef PPI_POLLING_H
#define PPI_POLLING_H

#include "core/state/job.h"

/* `rails` ends with NULL. */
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

/* Has every pass poll the rail, until the next tick at least. Safe inside a pass. */
static inline void ppi_poll_often(pp_port *lane, struct ppi_rail *rail)
{
    ppi_rails_add(lane->polled, rail);
}

/* Once a tick. A rail that is still busy comes back with its next event. */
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

#endif
