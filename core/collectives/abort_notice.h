/* Abort notices: how a rank leaves a collective that cannot finish, without leaving other ranks
 * waiting. */
#pragma once

#include "core/collectives/message.h"

/* Aborts this collective and all later ones on its lane, and blames the lane's `failed_rank`.
 * `awaits_previous` says that the caller will then wait for the notice of the previous rank in the
 * ring, which may still be sending it data. Blocks until the notices have been sent. */
void ppi_send_abort_notices(const struct ppi_collective *collective, bool awaits_previous);
/* Handles a notice that has arrived. If its sender waits for this rank's notice, in a collective
 * that this rank has not begun, sends that notice now. Does not block. */
void ppi_answer_abort_notice(struct ppi_peer *peer, const struct ppi_envelope *theirs);
