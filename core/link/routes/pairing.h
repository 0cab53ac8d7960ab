/* Which of two ranks' NICs pair up, and which pairs one buffer uses. Pure functions. */
#ifndef PPI_PAIRING_H
#define PPI_PAIRING_H

#include <assert.h>
#include <stdint.h>

#include "base/settings/affinity.h"
#include "base/settings/settings.h"

enum {
    PPI_MAX_NICS = 32,                /* Of one provider, on one rank. */
    PPI_MAX_PAIRS = 2 * PPI_MAX_NICS, /* Each has a NIC that is in no earlier one. */
    PPI_NIC_SUBNETS = 4,
};

struct ppi_subnet {
    uint8_t address[16];
    uint8_t prefix; /* In bits. */
};

/* What a rank tells the others of one device. */
struct ppi_nic {
    char name[32];
    uint8_t group;  /* Under its own rank's `peer_affinity`. */
    uint8_t spread; /* How many ports its links are spread over. */
    uint8_t subnet_count;
    uint8_t unused;
    struct ppi_subnet subnets[PPI_NIC_SUBNETS];
};
static_assert(sizeof(struct ppi_nic) == 104, "wire format");

/* What a rank tells the others of one provider. Its settings travel along, so that both ends come
 * to the same routes even if theirs differ. */
struct ppi_contact {
    uint8_t nic_count; /* 0 if it lacks the provider. */
    uint8_t affinity;
    uint8_t links;       /* That it wants for each pair. */
    uint8_t most_nics;   /* For one buffer. */
    uint8_t is_fallback; /* It may stand in for a better provider whose links fail. */
    uint8_t unused[3];
    struct ppi_nic nics[]; /* The best first. */
};
static_assert(sizeof(struct ppi_contact) == 8, "wire format");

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
