/* What the ranks learn of each other in the address exchange. */
#ifndef PPI_ADDRESSES_RECORDS_H
#define PPI_ADDRESSES_RECORDS_H

#include "base/error.h"
#include "base/packed.h"
#include "base/settings/provider_list.h"
#include "core/interfaces/provider.h"
#include <assert.h>
#include <stdint.h>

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

enum { PPI_MAX_ADDRESS_SIZE = 4096 };

/* Each rank has an entry: its card, with `nic_room` NICs, then for each lane and each of
 * `rail_room` rails an address. Nothing here is the core's to free. */
struct ppi_address_table {
    int provider; /* Its index in ppi_provider_names. */
    enum ppi_reach reach;
    struct ppi_error lack; /* Why this rank has no rail of the provider, if it has none. */
    struct ppi_packed entries;
    struct ppi_contact *contact; /* This rank's. NULL for a provider that has no addresses. */
    size_t nic_room;             /* 0 for a provider that has no devices, and so one rail. */
    size_t rail_room, address_size;
    int first_rail, rail_count; /* This rank's, among a lane's rails. */
    struct ppi_device *devices; /* Kept for the assembly. */
    size_t device_count;
};

#endif
