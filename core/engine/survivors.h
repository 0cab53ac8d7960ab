/* Quiescence among the ranks that are left, for pp_close. */
#ifndef PPI_SURVIVORS_H
#define PPI_SURVIVORS_H

#include "core/state/peer.h"

/* Returns once the survivors have handled all that they sent each other, whoever is lost meanwhile.
 * Goodbyes must follow, since they are what tells the others. False if memory ran out first: this
 * rank must then leave with none, so that the others go on without it. */
bool ppi_survivors_quiesce(struct ppi_job *job);

/* A COUNT or a RECOUNT. */
void ppi_survivors_take_count(struct ppi_peer *peer, const struct ppi_control *step);

#endif
