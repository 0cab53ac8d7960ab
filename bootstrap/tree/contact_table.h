/* Every rank's contact, in 16 bytes a rank: the addresses of a host are stored only once. */
#pragma once

#include "base/packed.h"
#include "bootstrap/tree/messages.h"
#include "system/evidence.h"

struct ppi_contact_table_entry {
    uint32_t position;
    uint32_t host; /* Every rank numbers the hosts in the same way. */
    uint16_t port;
    bool is_behind_nat;
};

/* A table of all zeros is empty. */
struct ppi_contact_table {
    struct ppi_contact_table_entry *by_rank;
    int *rank_at; /* Indexed by position in the tree. */
    uint32_t host_count;
    struct ppi_ip root_address; /* Where this rank has reached the root. The exchange sets it. */
    struct ppi_packed hosts;    /* The contact of one rank of each host. */
};

/* `contacts` has each rank's contact, in rank order. This function overwrites the array. */
pp_status ppi_contact_table_make(struct ppi_contact_table *table, struct ppi_boot_contact *contacts,
                                 size_t count);
void ppi_contact_table_free(struct ppi_contact_table *table);

struct ppi_boot_contact ppi_contact_table_get(const struct ppi_contact_table *table, int rank);
/* Collects the addresses of hosts other than that of `rank`, from all over the job. */
void ppi_contact_table_other_hosts(const struct ppi_contact_table *table, int rank,
                                   struct ppi_other_hosts *others);
/* Whether `rank` reaches `other` without crossing a network. */
bool ppi_on_same_host(const struct ppi_contact_table *table, int rank, int other);
