/* Frames as they come from a rail. */
#ifndef PPI_RECEIVE_H
#define PPI_RECEIVE_H

#include "core/state/job.h"

/* Checks every length and index in the frame, and acts on it. May run callbacks. */
void ppi_receive(pp_port *lane, const void *frame, size_t size);
/* The same, but it postpones what may run a callback. */
void ppi_receive_without_callbacks(pp_port *lane, const void *frame, size_t size);

#endif
