/* Where every rank listens, in 16 bytes a rank: a host's addresses are kept once. */
#ifndef PPI_ATLAS_H
#define PPI_ATLAS_H

#include "base/packed.h"
#include "bootstrap/messages.h"

struct ppi_atlas_entry {
    uint32_t rank;
    uint32_t host; /* The same number on every rank. */
    uint16_t port;
};

/* All zeros is an atlas with nobody in it. */
struct ppi_atlas {
    struct ppi_atlas_entry *by_place;
    uint32_t *place_of_rank;
    uint32_t host_count;
    struct ppi_packed hosts; /* The listing of one rank of each. */
};

/* Spoils `listings`, of which each rank has sent one. */
pp_status ppi_atlas_make(struct ppi_atlas *atlas, struct ppi_listing *listings, size_t count);
void ppi_atlas_free(struct ppi_atlas *atlas);

struct ppi_listing ppi_atlas_listing(const struct ppi_atlas *atlas, uint32_t place);
/* Whether no network lies between the two. */
bool ppi_atlas_are_together(const struct ppi_atlas *atlas, uint32_t place, uint32_t other);

#endif
