/* Matches libfabric's offers for NAME with this host's devices, each of which can then be a rail.
 */
#include <stdlib.h>
#include <strings.h>

#include "base/line.h"
#include "providers/ofi/rdm/offers.h"
#include "providers/ofi/rdm/rdm.h"
#include "providers/selection/devices.h"
#include "system/fabric_nics.h"
#include "system/locked_memory.h"

/* The providers of fabric NICs, and what to do if libfabric does not offer such a NIC. */
static const struct fabric {
    const char *provider, *advice;
} fabrics[] = {
    [PPI_NETWORK_EFA] = {"efa", "use the libfabric of AWS's EFA installer, and check `fi_info -p "
                                "efa` and access to /dev/infiniband"},
    [PPI_NETWORK_SLINGSHOT] = {"cxi", "load the system's libfabric module, and check `fi_info -p "
                                      "cxi` and access to /dev/cxi*"},
};

struct offers {
    const char *name;
    struct fi_info *list; /* May also have the offers of layered providers, with other names. */
};

const char *ppi_rdm_detect(void)
{
    return fabrics[ppi_fabric_nics_network()].provider;
}

static bool is_named(const struct fi_info *offer, const char *name)
{
    return strcasecmp(offer->fabric_attr->prov_name, name) == 0;
}

/* efa names a domain by its device and "-rdm". cxi uses the device's name alone. */
static bool has_domain_of(const struct fi_info *offer, const struct ppi_device *device)
{
    const char *domain = offer->domain_attr->name;
    const size_t length = strlen(device->domain);
    return domain && strncmp(domain, device->domain, length) == 0 &&
           (domain[length] == '\0' || strcmp(domain + length, "-rdm") == 0);
}

/* With no device, any offer will do. */
static bool is_for(const struct fi_info *offer, const struct ppi_device *device)
{
    const union ppi_endpoint *source = ppi_rdm_source_ip(offer);
    /* verbs also offers each port by its GID, even a RoCE port, on which that cannot work. */
    if (offer->addr_format == FI_SOCKADDR_IB)
        return false;
    if (!device)
        return true;
    if (!source)
        return device->kind != PPI_INTERFACE && has_domain_of(offer, device);
    for (size_t i = 0; i < device->address_count; i++)
        if (ppi_ip_equal(device->addresses[i].ip, ppi_endpoint_ip(source)))
            return true;
    return false;
}

/* Lower is better. Both ends need the same address family, so IPv4 always wins over IPv6. Loopback
 * is best for a rail with no device. */
static unsigned cost_of(const struct fi_info *offer)
{
    const union ppi_endpoint *source = ppi_rdm_source_ip(offer);
    if (!source)
        return 0;
    const struct ppi_ip ip = ppi_endpoint_ip(source);
    return (ppi_ip_is_v4(ip) ? 0U : 2U) + !ppi_ip_is_loopback(ip);
}

/* Returns NULL if there is no offer for the device. libfabric's own order breaks ties. */
static const struct fi_info *best_offer(const struct offers *offers,
                                        const struct ppi_device *device)
{
    const struct fi_info *best = NULL;
    for (const struct fi_info *offer = offers->list; offer; offer = offer->next)
        if (is_named(offer, offers->name) && is_for(offer, device) &&
            (!best || cost_of(offer) < cost_of(best)))
            best = offer;
    return best;
}

static pp_status fail_unknown(const struct ppi_libfabric *library, const char *name)
{
    struct ppi_line names = {0};
    struct fi_info *offers = ppi_rdm_list_offers(library, NULL);
    for (const struct fi_info *offer = offers; offer; offer = offer->next)
        if (ppi_rdm_is_first_offer(offers, offer))
            ppi_line_add(&names, "%sofi:%s", names.length ? ", " : "",
                         offer->fabric_attr->prov_name);
    library->freeinfo(offers);
    return ppi_fail(
        PP_ERR_PROVIDER,
        "libfabric has no provider '%s' with reliable datagrams and RMA on this host; it "
        "has %s%s",
        name, names.length ? names.text : "none",
        getenv("FI_PROVIDER") ? " (FI_PROVIDER is set, and hides the rest)" : "");
}

static void screen(struct ppi_device *device, const void *user)
{
    const struct offers *offers = user;
    if (best_offer(offers, device))
        return;
    if (device->kind == PPI_FABRIC_NIC)
        ppi_leave_out(device, "libfabric does not offer it%s; %s",
                      getenv("FI_PROVIDER") ? " (FI_PROVIDER is set)" : "",
                      fabrics[device->network].advice);
    /* The selection has a better reason for a device that lacks an address. */
    else if (device->address_count > 0 || ppi_is_addressed_by_gid(device))
        ppi_leave_out(device, "libfabric's %s does not offer it", offers->name);
}

/* Reduces each selected device to the one address that its rail has, so that the devices pair up by
 * that address. A device that has only IPv6 could pair with one that uses IPv4, so it is left out
 * if another device has IPv4. */
static void keep_offered_addresses(const struct offers *offers, struct ppi_devices *devices)
{
    bool has_v4 = false;
    for (size_t i = 0; i < devices->chosen; i++) {
        struct ppi_device *device = &devices->list[i];
        const struct fi_info *offer = best_offer(offers, device);
        const union ppi_endpoint *source = offer ? ppi_rdm_source_ip(offer) : NULL;
        /* An endpoint has one path to a peer, so more links would not spread over a bond. */
        device->spread = 1;
        for (size_t k = 0; source && k < device->address_count; k++)
            if (ppi_ip_equal(device->addresses[k].ip, ppi_endpoint_ip(source))) {
                device->addresses[0] = device->addresses[k];
                device->address_count = 1;
                has_v4 |= ppi_ip_is_v4(device->addresses[0].ip);
            }
    }
    for (size_t i = devices->chosen; has_v4 && i-- > 0;) {
        struct ppi_device device = devices->list[i];
        if (ppi_ip_is_v4(device.addresses[0].ip))
            continue;
        ppi_leave_out(&device, "it has no IPv4 address, which the other rails use");
        memmove(&devices->list[i], &devices->list[i + 1], (--devices->chosen - i) * sizeof device);
        devices->list[devices->chosen] = device;
    }
}

static pp_status select_offered(const struct ppi_rail_config *config, const struct offers *offers,
                                enum ppi_device_kind kind, struct ppi_devices *devices)
{
    const struct ppi_device_query query = {kind, config->other_hosts, config->neighbours, screen,
                                           offers};
    pp_status status = ppi_select_devices(config->settings, &query, devices);
    if (status != PP_OK)
        return status;
    keep_offered_addresses(offers, devices);
    if (devices->chosen > 0)
        return PP_OK;
    if (kind == PPI_FABRIC_NIC && devices->count > 0)
        status =
            ppi_fail(PP_ERR_PROVIDER, "%s%s is not used, because %s", devices->list->name,
                     devices->count > 1 ? ", like the other NICs," : "", devices->list->left_out);
    else
        status = ppi_fail(PP_ERR_PROVIDER,
                          "ofi:%s has no device that is up, has an address, and is allowed by the "
                          "setting `devices`; ppinfo lists them",
                          offers->name);
    ppi_devices_free(devices);
    return status;
}

pp_status ppi_rdm_select_devices(const struct ppi_rail_config *config, struct ppi_devices *devices)
{
    const struct ppi_settings *settings = config->settings;
    *devices = (struct ppi_devices){0};
    /* libfabric's efa provider locks memory for each device when it is first asked. */
    const char *name = settings->providers.ofi_name, *detected = ppi_rdm_detect();
    if (detected)
        ppi_locked_memory_raise();
    struct ppi_libfabric library;
    pp_status status = ppi_libfabric_load(&library, settings, config->size);
    if (status != PP_OK)
        return status;
    const struct offers offers = {name, ppi_rdm_list_offers(&library, name)};
    const struct fi_info *any = best_offer(&offers, NULL);
    /* A job on one host has no reason to be open to the network. */
    const bool stays_on_loopback = config->local_ranks == config->size && !settings->devices;
    if (detected && strcmp(name, detected) == 0)
        status = select_offered(config, &offers, PPI_FABRIC_NIC, devices);
    else if (!any)
        status = fail_unknown(&library, name);
    else if (strncmp(name, "verbs", strlen("verbs")) == 0)
        status = select_offered(config, &offers, PPI_RDMA_PORT, devices);
    else if (ppi_rdm_source_ip(any) && !stays_on_loopback)
        status = select_offered(config, &offers, PPI_INTERFACE, devices);
    library.freeinfo(offers.list);
    return status;
}

pp_status ppi_rdm_select_offer(struct ppi_rdm_rail *rail)
{
    const struct ppi_libfabric *library = &rail->domain.library;
    const char *name = rail->address.provider;
    const struct offers offers = {name, ppi_rdm_list_offers(library, name)};
    const struct fi_info *best = best_offer(&offers, rail->rail.device);
    pp_status status = PP_OK;
    rail->offer = best ? library->dupinfo(best) : NULL;
    if (!best)
        status = ppi_fail(PP_ERR_PROVIDER, "libfabric does not offer %s there", rail->provider);
    else if (!rail->offer)
        status = ppi_out_of_memory("libfabric's attributes");
    library->freeinfo(offers.list);
    return status;
}
