/* What the ranks have told each other of one provider, and the routes that follow from it. */
#ifndef PPI_ADDRESS_TABLE_H
#define PPI_ADDRESS_TABLE_H

#include <parcelport.h>

#include "base/error.h"
#include "base/packed.h"
#include "base/settings/provider_list.h"
#include "core/interfaces/provider.h"
#include "core/link/routes/pairing.h"

struct ppi_peer;

enum { PPI_MOST_ADDRESS_SIZE = 4096 };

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

size_t ppi_address_table_entry_size(const struct ppi_address_table *table, int lanes);
/* Where in an entry that lane's rail has its address. */
size_t ppi_address_table_address_offset(const struct ppi_address_table *table, int lane, int rail);
int ppi_address_table_nic_count(const struct ppi_address_table *table, int rank);
/* Whether a card that came from another rank is safe to read. */
bool ppi_contact_is_valid(const struct ppi_contact *contact, const struct ppi_address_table *table);

bool ppi_address_table_reaches(const pp_port *lane, const struct ppi_address_table *table,
                               int rank);
/* A rail of the most preferred provider that reaches a rank, or NULL. */
const struct ppi_rail *ppi_first_rail_to(const pp_port *lane, int rank);

/* Gives a new peer its pairs and routes on that provider, or loses it. Makes no link. What the
 * pairs point to is freed with them. */
void ppi_routes_init(struct ppi_peer *peer);

#endif
