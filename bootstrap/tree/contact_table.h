/* Where every rank listens, in 16 bytes a rank: a host's addresses are kept once. */
#ifndef PPI_BOOTSTRAP_CONTACT_TABLE_H
#define PPI_BOOTSTRAP_CONTACT_TABLE_H

#include "base/packed.h"
#include "bootstrap/tree/messages.h"

struct ppi_contact_table_entry {
    uint32_t rank;
    uint32_t host; /* The same number on every rank. */
    uint16_t port;
};

/* All zeros is an atlas with nobody in it. */
struct ppi_contact_table {
    struct ppi_contact_table_entry *by_place;
    uint32_t *place_of_rank;
    uint32_t host_count;
    struct ppi_packed hosts; /* The listing of one rank of each. */
};

/* Spoils `listings`, of which each rank has sent one. */
pp_status ppi_contact_table_make(struct ppi_contact_table *atlas, struct ppi_boot_contact *listings,
                                 size_t count);
void ppi_contact_table_free(struct ppi_contact_table *atlas);

struct ppi_boot_contact ppi_contact_table_get(const struct ppi_contact_table *atlas,
                                              uint32_t place);
/* Whether no network lies between the two. */
bool ppi_on_same_host(const struct ppi_contact_table *atlas, uint32_t place, uint32_t other);

#endif
