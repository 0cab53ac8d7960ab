/* Accesses that this rank's processor carries out by itself. */
#ifndef PPI_COPY_H
#define PPI_COPY_H

#include "core/memory/access.h"

/* Carries out a whole access that has bytes, and queues its `done`, if it is at most a slice, the
 * region is mapped here, and nothing is in the way. */
bool ppi_copy_at_once(struct ppi_peer *peer, const struct ppi_access_args *args, pp_done done);

/* Both are for an access that has bytes left. The first is for a rank on this host, and the second
 * for this very rank. They copy at most `allowance`, and lower it. */
enum ppi_attempt ppi_copy_start(struct ppi_access *access, size_t *allowance);
enum ppi_attempt ppi_copy_start_here(struct ppi_access *access, size_t *allowance);

#endif
