/* The barrier at the end of pp_close. No rank closes its lifelines until every rank has closed its
 * port. So a rank that disappears earlier is always lost, and the ranks that are still closing go
 * on learning of losses. */
#pragma once

#include "bootstrap/membership/state.h"

/* Call this only after the tree has been repaired and the loss notices have been sent. */
void ppi_shutdown_progress(struct ppi_detector *detector);
/* Every rank has reached the barrier. Tells the neighbours so, and stops the detector. */
void ppi_shutdown_finish(struct ppi_detector *detector);
