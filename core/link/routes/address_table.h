/* The address table holds every rank's contact and addresses for one provider. These functions read
 * the table, and derive a peer's routes from it. */
#pragma once

#include <parcelport.h>

#include "core/link/routes/pairing.h"

struct ppi_connection;
struct ppi_job;
struct ppi_peer;

size_t ppi_address_table_entry_size(const struct ppi_address_table *table, int lanes);
/* The offset, within a rank's entry, of the address of one rail of one lane. */
size_t ppi_address_table_address_offset(const struct ppi_address_table *table, int lane, int rail);
int ppi_address_table_nic_count(const struct ppi_address_table *table, int rank);
/* Whether a contact that came from another rank is safe to read. */
bool ppi_contact_is_valid(const struct ppi_contact *contact, const struct ppi_address_table *table);

/* Whether this rank is behind NAT and `rank` is not. That rank cannot ask for a link when it needs
 * one, so this rank makes the link at start-up. */
bool ppi_must_connect_first(const struct ppi_job *job, int rank);

/* Whether this end leads: the lower rank, or the end that called pp_connect. Both ends put the
 * leading end first when they pair their NICs. `connection` is NULL for a rank. */
bool ppi_leads(const struct ppi_job *job, int rank, const struct ppi_connection *connection);
/* Whether a table of a connection reaches its peer. Any thread may call this. */
bool ppi_address_table_reaches_peer(const struct ppi_connection *connection,
                                    const struct ppi_address_table *table);
bool ppi_address_table_reaches(const pp_port *lane, const struct ppi_address_table *table,
                               int rank);
/* Returns a rail of the most preferred provider that reaches the rank or the connected peer, or
 * NULL. */
const struct ppi_rail *ppi_first_rail_to(const pp_port *lane, int rank);

/* Gives a new peer its pairs and routes on the most preferred provider that reaches the peer. Loses
 * the peer if there is no such provider, or no memory. Makes no link. */
void ppi_routes_init(struct ppi_peer *peer);
