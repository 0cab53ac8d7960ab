/* Abort notices: how a rank leaves a collective that cannot finish, without leaving other ranks
 * waiting. */
#ifndef PPI_ABORT_NOTICE_H
#define PPI_ABORT_NOTICE_H

#include "core/collectives/message.h"

/* Aborts this collective and all later ones on its lane, and blames the lane's `failed_rank`.
 * `awaits_left` says that the caller will stay until its left neighbour's notice arrives. Blocks
 * until the notices have left. */
void ppi_send_abort_notices(const struct ppi_collective *collective, bool awaits_left);
/* Handles a notice that has arrived. If its sender waits for this rank's notice, in a collective
 * that this rank has not begun, sends that notice now. Does not block. */
void ppi_answer_abort_notice(struct ppi_peer *peer, const struct ppi_envelope *theirs);

#endif
