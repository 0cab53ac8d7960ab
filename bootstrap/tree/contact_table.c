/* Builds the contact table. Ranks that list the same set of addresses are taken to share a host. */
#include "bootstrap/tree/contact_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "bootstrap/tree/contact.h"

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ppi_ip));
}

/* Each rank lists first the address that it has seen work, so the comparison ignores order. */
static int compare_hosts(const struct ppi_boot_contact *a, const struct ppi_boot_contact *b)
{
    if (a->address_count != b->address_count)
        return a->address_count - b->address_count;
    struct ppi_ip sorted[2][PPI_CONTACT_ADDRESSES];
    const size_t count = a->address_count, size = count * sizeof(struct ppi_ip);
    qsort(memcpy(sorted[0], a->addresses, size), count, sizeof **sorted, compare_addresses);
    qsort(memcpy(sorted[1], b->addresses, size), count, sizeof **sorted, compare_addresses);
    return memcmp(sorted[0], sorted[1], size);
}

/* The last rank of a host to arrive sorts first, and the table keeps that rank's order of
 * addresses. The root's order would be a poor choice, because the root has not seen any address
 * work. */
static int compare_contacts(const void *one, const void *other)
{
    const struct ppi_boot_contact *a = one, *b = other;
    const int order = compare_hosts(a, b);
    return order ? order : (a->position < b->position) - (a->position > b->position);
}

static pp_status fill(struct ppi_contact_table *table, struct ppi_boot_contact *contacts,
                      size_t count)
{
    memset(table->rank_at, -1, count * sizeof *table->rank_at);
    for (size_t rank = 0; rank < count; rank++) {
        const struct ppi_boot_contact *contact = &contacts[rank];
        if (contact->rank != rank || contact->position >= count ||
            table->rank_at[contact->position] >= 0 || contact->port == 0 ||
            contact->address_count == 0 || contact->address_count > PPI_CONTACT_ADDRESSES)
            return ppi_fail(PP_ERR_BOOTSTRAP, "rank %zu sent a malformed address", rank);
        table->by_rank[rank] = (struct ppi_contact_table_entry){
            contact->position, 0, contact->port, contact->location == PPI_BEHIND_NAT};
        table->rank_at[contact->position] = (int)rank;
    }
    qsort(contacts, count, sizeof *contacts, compare_contacts);
    uint32_t hosts = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_hosts(&contacts[i - 1], &contacts[i]) != 0)
            contacts[hosts++] = contacts[i];
        table->by_rank[contacts[i].rank].host = hosts - 1;
    }
    table->host_count = hosts;
    if (!ppi_pack(&table->hosts, contacts, hosts, sizeof *contacts))
        return ppi_out_of_memory("the job's addresses");
    return PP_OK;
}

pp_status ppi_contact_table_make(struct ppi_contact_table *table, struct ppi_boot_contact *contacts,
                                 size_t count)
{
    *table = (struct ppi_contact_table){.by_rank = calloc(count, sizeof *table->by_rank),
                                        .rank_at = calloc(count, sizeof *table->rank_at),
                                        .root_address = ppi_ip_loopback()};
    pp_status status = table->by_rank && table->rank_at ? fill(table, contacts, count)
                                                        : ppi_out_of_memory("the job's addresses");
    if (status != PP_OK)
        ppi_contact_table_free(table);
    return status;
}

void ppi_contact_table_free(struct ppi_contact_table *table)
{
    free(table->by_rank);
    free(table->rank_at);
    ppi_packed_free(&table->hosts);
    *table = (struct ppi_contact_table){0};
}

struct ppi_boot_contact ppi_contact_table_get(const struct ppi_contact_table *table, int rank)
{
    const struct ppi_contact_table_entry *entry = &table->by_rank[rank];
    struct ppi_boot_contact contact;
    ppi_unpack(&table->hosts, entry->host, 0, sizeof contact, &contact);
    contact.rank = (uint32_t)rank;
    contact.position = entry->position;
    contact.port = entry->port;
    ppi_boot_contact_use_root_address(&contact, table->root_address);
    return contact;
}

static void add_host(const struct ppi_contact_table *table, uint32_t host,
                     struct ppi_other_hosts *others)
{
    struct ppi_boot_contact contact;
    ppi_unpack(&table->hosts, host, 0, sizeof contact, &contact);
    ppi_boot_contact_use_root_address(&contact, table->root_address);
    for (size_t i = 0; i < contact.address_count; i++)
        ppi_other_hosts_add(others, contact.addresses[i], i == 0);
}

void ppi_contact_table_other_hosts(const struct ppi_contact_table *table, int rank,
                                   struct ppi_other_hosts *others)
{
    enum { SAMPLES = 63 };
    const uint32_t own = table->by_rank[rank].host, roots = table->by_rank[table->rank_at[0]].host;
    if (roots != own)
        add_host(table, roots, others);
    for (uint32_t host = 0; host < table->host_count; host += 1 + (table->host_count - 1) / SAMPLES)
        if (host != own && host != roots)
            add_host(table, host, others);
}

bool ppi_on_same_host(const struct ppi_contact_table *table, int rank, int other)
{
    const uint32_t host = table->by_rank[other].host;
    return host == table->by_rank[rank].host ||
           ppi_ip_is_loopback(ppi_contact_table_get(table, other).addresses[0]);
}
