/* The messages of the registration barrier, which pp_start passes before any collective. */
#pragma once

#include "core/collectives/records.h"

/* Both functions block. They fail if pp_start is interrupted, or if any rank is lost. */
pp_status ppi_roster_send(pp_port *lane, int rank, pp_chunk roster);
/* The caller frees the message. */
pp_status ppi_roster_receive(pp_port *lane, int rank, struct ppi_collective_message **message);

/* For a lane that has lost a rank. Blocks for PPI_COLLECTIVE_GRACE at most, and then fails with the
 * first loss. */
pp_status ppi_roster_fail_for_loss(pp_port *lane);
