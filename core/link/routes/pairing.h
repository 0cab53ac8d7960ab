/* Decides which NICs of two ranks form pairs, and which pairs one buffer uses. The functions are
 * pure. */
#pragma once

#include <assert.h>
#include <stdint.h>

#include "base/settings/affinity.h"
#include "base/settings/settings.h"
#include "core/state/records/addresses.h"

struct ppi_match {
    uint8_t nics[2]; /* The index of the NIC in each of the two contacts. */
    uint8_t links;
    /* The pair adds no bandwidth, so it is tried only while no other pair has connected. */
    bool is_spare;
    bool shares_subnet;
};

/* Both ranks must pass the lower rank's contact first. Stores the matches, the one likeliest to
 * work first, and returns their number. */
int ppi_pair_nics(const struct ppi_contact *lower, const struct ppi_contact *higher,
                  struct ppi_match matches[PPI_MAX_PAIRS]);

/* Chooses at most `most` pairs for one buffer, and returns them as a mask. `nics` has this rank's
 * NIC of each pair, or NULL for an unusable pair. `draw` is a random number. */
uint64_t ppi_pairs_for_buffer(const struct ppi_nic *const *nics, int count,
                              enum ppi_affinity affinity, int most, uint32_t draw);
