/* What the ranks have told each other of one provider, and the routes that follow from it. */
#ifndef PPI_DIRECTORY_H
#define PPI_DIRECTORY_H

#include <parcelport.h>

#include "core/base/packed.h"
#include "core/routes/pairing.h"
#include "core/settings/provider_list.h"

struct ppi_peer;

enum { PPI_MOST_ADDRESS_SIZE = 4096 };

/* Each rank has an entry: its card, with `nic_room` NICs, then for each lane and each of
 * `rail_room` rails an address. Nothing here is the core's to free. */
struct ppi_directory {
    enum ppi_provider_id provider;
    char lack[160]; /* Why this rank has no rail of it, if that is so. */
    struct ppi_packed entries;
    struct ppi_card *card; /* This rank's. NULL for a provider that has no addresses. */
    size_t nic_room;       /* 0 for a provider that has no devices, and so one rail. */
    size_t rail_room, address_size;
    int first_rail, rail_count; /* This rank's, among a lane's rails. */
    struct ppi_device *devices; /* Kept for the assembly. */
    size_t device_count;
};

size_t ppi_directory_entry_size(const struct ppi_directory *directory, int lanes);
/* Where in an entry that lane's rail has its address. */
size_t ppi_directory_address_offset(const struct ppi_directory *directory, int lane, int rail);
int ppi_directory_nic_count(const struct ppi_directory *directory, int rank);
/* Whether a card that came from another rank is safe to read. */
bool ppi_card_is_sound(const struct ppi_card *card, const struct ppi_directory *directory);

bool ppi_directory_reaches(const pp_port *lane, const struct ppi_directory *directory, int rank);
/* A rail of the most preferred provider that reaches a rank, or NULL. */
const struct ppi_rail *ppi_first_rail_to(const pp_port *lane, int rank);

/* Gives a new peer its pairs and routes on that provider, or loses it. Makes no link. What the
 * pairs point to is freed with them. */
void ppi_routes_init(struct ppi_peer *peer);

#endif
