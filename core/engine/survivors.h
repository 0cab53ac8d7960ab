/* Quiescence among the ranks that are left, for pp_close. */
#pragma once

#include "core/state/peer.h"

/* Returns once the survivors have handled all that they sent each other, whichever ranks are lost
 * meanwhile. Goodbyes must follow, since they tell the other ranks to stop. Returns false if memory
 * ran out: this rank must then leave with no goodbye, so that the others go on without it. */
bool ppi_survivors_quiesce(struct ppi_job *job);

/* Stores a COUNT or a RECOUNT message. */
void ppi_survivors_take_count(struct ppi_peer *peer, const struct ppi_control *control);
