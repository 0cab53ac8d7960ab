/* Receiving the frames that a rail delivers. */
#pragma once

#include "core/state/job.h"

/* Checks the frame and acts on it. It may run callbacks, but in a round without callbacks it
 * postpones whatever might run one. `source` is that of the link that the frame came by. */
void ppi_receive_any(pp_port *lane, const void *frame, size_t size, uint32_t source);
/* ppi_receive_any with a fast path for one small parcel. It is only for rounds with callbacks. */
void ppi_receive(pp_port *lane, const void *frame, size_t size, uint32_t source);
