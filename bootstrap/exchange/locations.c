/* Compares what each rank says about its host with where its connection came from. */
#include "bootstrap/exchange/locations.h"

/* The first rank that arrived with a certain set of addresses. */
struct ppi_known_host {
    struct ppi_entry entry;
    struct ppi_ip source;
    struct ppi_boot_contact contact;
};

/* The ranks of a host may list its addresses in different orders. */
static uint64_t hash_addresses(const struct ppi_boot_contact *contact)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < contact->address_count; i++)
        hash +=
            ppi_sign_word(&(struct ppi_key){0}, "", &contact->addresses[i], sizeof(struct ppi_ip));
    return hash;
}

static struct ppi_known_host *find_or_add(struct ppi_locations *locations,
                                          const struct ppi_boot_contact *contact,
                                          struct ppi_ip source)
{
    const uint64_t key = hash_addresses(contact);
    struct ppi_known_host *host = ppi_table_find(&locations->hosts, key);
    if (!host && (host = ppi_table_add_new(&locations->hosts, key, sizeof *host)))
        *host = (struct ppi_known_host){host->entry, source, *contact};
    return host;
}

static bool is_translated(const struct ppi_boot_contact *contact, struct ppi_ip source)
{
    for (size_t i = 0; i < contact->address_count; i++)
        if (ppi_ip_equal(contact->addresses[i], source))
            return false;
    return !ppi_ip_is_loopback(source) && !ppi_ip_is_link_local(source);
}

/* A host with no usable address lists only the address by which it has reached the root. */
static bool has_only_link_local(const struct ppi_boot_contact *contact)
{
    return ppi_ip_is_link_local(contact->addresses[0]) || ppi_ip_is_loopback(contact->addresses[0]);
}

pp_status ppi_locate(struct ppi_locations *locations, struct ppi_boot_contact *contact,
                     struct ppi_ip source, struct ppi_error *error)
{
    source = ppi_ip_is_loopback(source) ? ppi_ip_loopback() : source;
    const struct ppi_known_host *host = find_or_add(locations, contact, source);
    if (!host)
        return ppi_fail_with(error, PP_ERR_MEMORY, "out of memory for the job's addresses");
    if (!locations->roots_host)
        locations->roots_host = host;
    const struct ppi_boot_contact *root = &locations->roots_host->contact, *twin = &host->contact;

    if (ppi_ip_is_link_local(source) && contact->host_id != root->host_id &&
        (has_only_link_local(contact) || has_only_link_local(root))) {
        const struct ppi_boot_contact *lacking = has_only_link_local(contact) ? contact : root;
        return ppi_fail_with(
            error, PP_ERR_BOOTSTRAP,
            "rank %u's host, %.40s, has only link-local addresses; " PPI_LINK_LOCAL_ADVICE,
            lacking->rank, lacking->host);
    }
    /* Containers that share their host's network may differ in their ids, but not in their source.
     */
    if (contact->host_id != twin->host_id && !ppi_ip_equal(source, host->source))
        return ppi_fail_with(error, PP_ERR_BOOTSTRAP,
                             "rank %u on %.24s and rank %u on %.24s have the same address, %s, as "
                             "containers behind NAT do; use host networking, or an overlay network",
                             twin->rank, twin->host, contact->rank, contact->host,
                             ppi_ip_text(contact->addresses[0]).text);
    contact->location = host == locations->roots_host    ? PPI_ON_ROOTS_HOST
                        : is_translated(contact, source) ? PPI_BEHIND_NAT
                                                         : PPI_ON_OTHER_HOST;
    return PP_OK;
}

void ppi_locations_free(struct ppi_locations *locations)
{
    ppi_table_free(&locations->hosts);
}
