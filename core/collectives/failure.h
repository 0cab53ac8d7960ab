/* The failures of a collective. A function here that returns an error also sets the lane's
 * `failed_rank`, which the abort notices then carry. */
#pragma once

#include "core/collectives/message.h"

/* ppi_peer_connect, for a rank that a collective needs. */
pp_status ppi_collective_connect(pp_port *lane, int rank, struct ppi_peer **peer);
/* Whether the peer will send no more collective messages, because it is lost or has closed its
 * port. */
bool ppi_has_left_collectives(const struct ppi_peer *peer);
/* Fails because the peer is draining, is lost or has closed its port. */
pp_status ppi_collective_fail_gone(const struct ppi_peer *peer);
/* Whether an abort notice, a lost rank or a failed send has ended the collective. */
bool ppi_collective_has_failed(const struct ppi_collective *collective);
/* Returns the error if ppi_collective_has_failed, and otherwise PP_OK. */
pp_status ppi_collective_check(const struct ppi_collective *collective);
/* Fails because of a rank that an abort notice or an earlier failure has named. */
pp_status ppi_collective_fail_for(pp_port *lane, int failed_rank);
/* Marks the peer as lost, because it sent an invalid collective message. */
pp_status ppi_collective_fail_malformed(struct ppi_peer *peer);
/* Returns NULL if the rank has sent no abort notice. */
const struct ppi_envelope *ppi_abort_notice_from(const pp_port *lane, int rank);
