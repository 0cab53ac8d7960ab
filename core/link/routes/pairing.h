/* Which of two ranks' NICs pair up, and which pairs one buffer uses. Pure functions. */
#ifndef PPI_PAIRING_H
#define PPI_PAIRING_H

#include <assert.h>
#include <stdint.h>

#include "base/settings/affinity.h"
#include "base/settings/settings.h"
#include "core/state/records/addresses.h"

struct ppi_match {
    uint8_t nics[2]; /* Their places on the two cards. */
    uint8_t links;
    bool is_spare; /* It would add no wire, so it is tried only while nothing else has connected. */
};

/* Both ends give the lower rank's card first. Returns how many it stored, the likeliest first. */
int ppi_pair_nics(const struct ppi_contact *lower, const struct ppi_contact *higher,
                  struct ppi_match matches[PPI_MAX_PAIRS]);

/* `nics` has this rank's NIC of each pair, or NULL for a pair that is of no use. Returns a mask of
 * at most `most` pairs. `draw` is a random number. */
uint64_t ppi_pairs_for_buffer(const struct ppi_nic *const *nics, int count,
                              enum ppi_affinity affinity, int most, uint32_t draw);

#endif
