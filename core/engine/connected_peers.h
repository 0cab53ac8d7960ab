/* What the lanes do when a connection begins and ends. */
#pragma once

#include "core/link/connection.h"

/* The `run` of the work item by which a lane hears of a change in a connection. */
void ppi_connected_peers_review(pp_port *lane, struct ppi_work_item *item);
