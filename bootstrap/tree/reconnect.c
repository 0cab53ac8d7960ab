/* Chooses the addresses at which a lifeline is made, and how they are raced. */
#include "bootstrap/tree/reconnect.h"

#include "base/units.h"

/* All addresses are tried at once and often, so that the end of an outage is noticed in time. */
static const struct ppi_race_policy policy = {
    .connect_timeout = 500 * PPI_MILLISECOND,
    .retries = PPI_NO_ROUTE,
    .longest_backoff = 100 * PPI_MILLISECOND,
    .refusal_grace = 100 * PPI_MILLISECOND,
};

/* A closed port shows that the rank has ended only at an address that has worked before, which is
 * the first of its contact, or on a subnet that the two hosts share. */
static bool is_decisive(const struct ppi_interfaces *ours, const struct ppi_boot_contact *contact,
                        struct ppi_ip ip)
{
    for (size_t i = 0; i < ours->count; i++)
        if (!ppi_is_container_bridge(ours->list[i].name) && ppi_subnet_has(&ours->list[i], ip))
            return true;
    return ppi_ip_equal(ip, contact->addresses[0]);
}

struct ppi_connector *ppi_reconnect(const struct ppi_boot_contact *contact,
                                    const struct ppi_credentials *credentials,
                                    struct ppi_boot_attach request, uint64_t keepalive,
                                    uint64_t now)
{
    struct ppi_interfaces ours = {0};
    struct ppi_error ignored;
    if (keepalive && ppi_interfaces_list(&ours, &ignored) != PP_OK)
        return NULL;
    /* Within a host, only loopback is tried. */
    const bool has_address = keepalive || ppi_ip_is_loopback(contact->addresses[0]);
    union ppi_endpoint candidates[PPI_CONTACT_ADDRESSES];
    const size_t count = ppi_interfaces_candidates(&ours, contact->addresses,
                                                   has_address ? contact->address_count : 0,
                                                   contact->port, candidates);
    const struct ppi_connector_config config = {
        .policy = &policy,
        .credentials = credentials,
        .request = {PPI_BOOT_JOIN, &request, sizeof request},
        .answer.type = PPI_BOOT_ATTACHED,
        .keepalive = keepalive};
    struct ppi_connector *connector = ppi_connector_new(&config, count, now);
    for (size_t i = 0; connector && i < count; i++)
        ppi_connector_add(connector, candidates[i],
                          is_decisive(&ours, contact, ppi_endpoint_ip(&candidates[i])));
    ppi_interfaces_free(&ours);
    return connector;
}
