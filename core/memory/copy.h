/* Accesses that this rank's processor performs without the owner's help. */
#pragma once

#include "core/memory/access.h"

/* The fast path: performs a whole access of at least one byte, and queues its `done`. Returns
 * false, having done nothing, unless the access fits one slice and the region is mapped and not
 * fenced. */
bool ppi_copy_try_whole(struct ppi_peer *peer, const struct ppi_access_args *args, pp_done done);

/* Copy the next slice of an access that has bytes left: ppi_copy_start for another rank on this
 * host, and ppi_copy_start_self for this rank itself. Both subtract what they copy from
 * `allowance`. */
enum ppi_attempt ppi_copy_start(struct ppi_access *access, size_t *allowance);
enum ppi_attempt ppi_copy_start_self(struct ppi_access *access, size_t *allowance);
