/* Loss handling: what a lane does about the ranks that the job has lost. */
#pragma once

#include "core/state/job.h"

void ppi_loss_handling_init(pp_port *lane);
/* Whether the lane has yet to act on a loss. */
bool ppi_is_handling_loss(const pp_port *lane);
/* Has the lane's next progress round handle losses. Safe from any thread. */
void ppi_loss_handling_schedule(pp_port *lane);
/* The program must have set a handler, and the thread's last error must say why the peer is lost.
 */
void ppi_run_loss_handler(pp_port *lane, int peer);
