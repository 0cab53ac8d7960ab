/* What the ranks learn of each other in the address exchange. */
#pragma once

#include "base/error.h"
#include "base/packed.h"
#include "base/settings/provider_list.h"
#include "core/interfaces/provider.h"
#include <assert.h>
#include <stdint.h>

enum {
    PPI_MAX_NICS = 32,                /* The limit for one provider on one rank. */
    PPI_MAX_PAIRS = 2 * PPI_MAX_NICS, /* Each has a NIC that is in no earlier pair. */
    PPI_NIC_SUBNETS = 4,
};

struct ppi_subnet {
    uint8_t address[16];
    uint8_t prefix; /* In bits. */
};

/* What a rank tells the other ranks about one device. */
struct ppi_nic {
    char name[32];
    uint8_t group;  /* The device's group in its own rank's `peer_affinity`. */
    uint8_t spread; /* The number of ports that the device's links are spread over. */
    uint8_t subnet_count;
    uint8_t network; /* An enum ppi_network. */
    struct ppi_subnet subnets[PPI_NIC_SUBNETS];
};
static_assert(sizeof(struct ppi_nic) == 104, "wire format");

/* What a rank tells the other ranks about one provider. The rank's settings are included, so that
 * both ends compute the same routes even if their settings differ. */
struct ppi_contact {
    uint8_t nic_count; /* 0 if the rank lacks the provider. */
    uint8_t affinity;
    uint8_t links;       /* The number of links that the rank wants on each pair. */
    uint8_t most_nics;   /* The most NICs that one buffer may use. */
    uint8_t is_fallback; /* The provider may stand in for a better one whose links fail. */
    uint8_t is_behind_nat;
    uint8_t unused[2];
    struct ppi_nic nics[]; /* In order of preference. */
};
static_assert(sizeof(struct ppi_contact) == 8, "wire format");

enum { PPI_MAX_ADDRESS_SIZE = 4096 };

/* One provider's addresses for the whole job. A rank's entry is its contact, with room for
 * `nic_room` NICs, and then an address for each lane and each of `rail_room` rails. assembly/ owns
 * all of the memory. */
struct ppi_address_table {
    int provider; /* The provider's index in the list of providers. */
    enum ppi_reach reach;
    struct ppi_error lack; /* Why this rank has no rail of the provider, if it has none. */
    struct ppi_packed entries;
    /* This rank's contact, or NULL if the provider has no addresses. */
    struct ppi_contact *contact;
    size_t nic_room; /* 0 for a provider that has no devices, and so one rail. */
    size_t rail_room, address_size;
    int first_rail, rail_count; /* This rank's rails of the provider, among a lane's rails. */
    struct ppi_device *devices; /* Only assembly/ uses these. */
    size_t device_count;
};
