/* What the ranks have told each other of one provider, and the routes that follow from it. */
#ifndef PPI_ADDRESS_TABLE_H
#define PPI_ADDRESS_TABLE_H

#include <parcelport.h>

#include "core/link/routes/pairing.h"

struct ppi_peer;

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
