/* How a rank leaves a collective that cannot finish, without leaving others to wait for it. */
#ifndef PPI_ABORT_NOTICE_H
#define PPI_ABORT_NOTICE_H

#include "core/collectives/message.h"

/* Gives up the mailing's collective and all later ones on its lane, for the mailbox's culprit.
 * `awaits_left` if the caller will stay for the notice of the rank to its left. Blocks. */
void ppi_send_abort_notices(const struct ppi_collective *collective, bool awaits_left);
/* For a notice that has come. If its sender waits for ours, in a collective that this rank has not
 * begun, sends it one. Does not block. */
void ppi_answer_abort_notice(struct ppi_peer *peer, const struct ppi_envelope *theirs);

#endif
