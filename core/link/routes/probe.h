/* Probes and their echoes: bare headers that test one link, outside the numbered frames. */
#ifndef PPI_PROBE_H
#define PPI_PROBE_H

#include "core/state/peer.h"

/* Has a probe follow all that the route's link has been given so far. */
void ppi_probe(struct ppi_route *route, bool is_urgent);
/* Takes a probe or an echo. False if it is malformed. */
bool ppi_probe_take(struct ppi_peer *peer, enum ppi_frame_kind kind, uint32_t word);
/* Sends the probes and echoes that are due. */
void ppi_probes_progress(struct ppi_peer *peer);

#endif
