/* Decides what it means when another host does not answer. */
#pragma once

#include "bootstrap/membership/state.h"

/* Whether the neighbour's host has left attempts to connect unanswered for PPI_ACK_TIMEOUT. */
bool ppi_is_in_outage(const struct ppi_detector *detector, const struct ppi_neighbour *neighbour);
/* Whether `rank` is on another host, and that host answers on some lifeline. */
bool ppi_host_answers(const struct ppi_detector *detector, int rank);

/* Declares the losses whose timeouts have passed. Returns whether any host is silent. If so, the
 * caller must call again soon. */
bool ppi_outages_check(struct ppi_detector *detector);
