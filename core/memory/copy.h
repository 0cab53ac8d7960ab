/* Accesses that this rank's processor carries out by itself. */
#ifndef PPI_COPY_H
#define PPI_COPY_H

#include "core/memory/access.h"

/* Both are for an access that has bytes left. The first is for a rank on this host, and the second
 * for this very rank. */
enum ppi_attempt ppi_copy_start(struct ppi_access *access);
enum ppi_attempt ppi_copy_start_here(struct ppi_access *access);

#endif
