/* The failures of a collective. Whatever here returns one also names the mailbox's culprit. */
#ifndef PPI_FAILURE_H
#define PPI_FAILURE_H

#include "core/collectives/message.h"

/* ppi_peer_connect, for a rank that a collective needs. */
pp_status ppi_collective_connect(pp_port *lane, int rank, struct ppi_peer **peer);
/* Whether the peer will send no more letters, because it is lost or has closed its port. */
bool ppi_has_left_collectives(const struct ppi_peer *peer);
pp_status ppi_collective_fail_gone(const struct ppi_peer *peer);
/* Whether a notice, a loss or a failed letter has put an end to the mailing, and if so, which. */
bool ppi_collective_has_failed(const struct ppi_collective *collective);
pp_status ppi_collective_check(const struct ppi_collective *collective);
/* For a failure that this rank has only heard of, or has reported before. */
pp_status ppi_collective_fail_for(pp_port *lane, int failed_rank);
/* Gives up on the peer. */
pp_status ppi_collective_fail_malformed(struct ppi_peer *peer);
/* NULL if that rank has sent none. */
const struct ppi_envelope *ppi_abort_notice_from(const pp_port *lane, int rank);

#endif
