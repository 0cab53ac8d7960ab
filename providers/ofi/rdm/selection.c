/* Finds the libfabric provider that the user named, and selects the best of its domains. */
#include <stdlib.h>
#include <strings.h>

#include "base/line.h"
#include "providers/ofi/rdm/offers.h"
#include "providers/ofi/rdm/rdm.h"
#include "providers/selection/devices.h"

#define UNUSABLE SIZE_MAX

static bool is_named(const struct fi_info *offer, const char *name)
{
    return strcasecmp(offer->fabric_attr->prov_name, name) == 0;
}

/* Ranks an offer: lower is better, and libfabric's own order breaks ties. If `devices` is NULL, any
 * address will do and loopback is best. */
static size_t cost_of(const struct fi_info *offer, const struct ppi_devices *devices)
{
    const union ppi_endpoint *source = ppi_rdm_source_ip(offer);
    /* verbs also offers each port by its GID, which cannot be matched with the setting
     * `devices`. */
    if (!source)
        return offer->addr_format == FI_SOCKADDR_IB ? UNUSABLE : 0;
    const struct ppi_ip ip = ppi_endpoint_ip(source);
    /* Both ends need the same address family, so IPv4 always wins over IPv6. */
    const size_t family_cost = ppi_ip_is_v4(ip) ? 0 : UNUSABLE / 2;
    if (!devices)
        return family_cost + !ppi_ip_is_loopback(ip);
    for (size_t i = 0; i < devices->chosen; i++)
        for (size_t k = 0; k < devices->list[i].address_count; k++)
            if (ppi_ip_equal(devices->list[i].addresses[k].ip, ip))
                return family_cost + i;
    return UNUSABLE;
}

static pp_status fail_unknown(const struct ppi_rdm_rail *rail)
{
    struct ppi_line names = {0};
    bool is_listed = false;
    struct fi_info *offers = ppi_rdm_list_offers(&rail->domain.library, NULL);
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
        if (ppi_rdm_is_first_offer(offers, offer))
            ppi_line_add(&names, "%sofi:%s", names.length ? ", " : "",
                         offer->fabric_attr->prov_name);
        is_listed |= is_named(offer, rail->address.provider);
    }
    rail->domain.library.freeinfo(offers);
    if (is_listed)
        return ppi_fail(PP_ERR_PROVIDER,
                        "%s has no device that is up, has an address, and is allowed by the "
                        "setting `devices`; ppinfo lists them",
                        rail->provider);
    return ppi_fail(
        PP_ERR_PROVIDER,
        "libfabric has no provider '%s' with reliable datagrams and RMA on this host; it "
        "has %s%s",
        rail->address.provider, names.length ? names.text : "none",
        getenv("FI_PROVIDER") ? " (FI_PROVIDER is set, and hides the rest)" : "");
}

static pp_status choose_among(struct ppi_rdm_rail *rail, const struct ppi_devices *devices)
{
    struct fi_info *offers = ppi_rdm_list_offers(&rail->domain.library, rail->address.provider);
    const struct fi_info *best = NULL;
    size_t least = UNUSABLE;
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
        size_t cost = is_named(offer, rail->address.provider) ? cost_of(offer, devices) : UNUSABLE;
        if (cost < least) {
            least = cost;
            best = offer;
        }
    }
    rail->offer = best ? rail->domain.library.dupinfo(best) : NULL;
    rail->domain.library.freeinfo(offers);
    if (least == UNUSABLE)
        return fail_unknown(rail);
    return rail->offer ? PP_OK : ppi_out_of_memory("libfabric's attributes");
}

pp_status ppi_rdm_select_offer(struct ppi_rdm_rail *rail, const struct ppi_other_hosts *others,
                               bool is_on_one_host)
{
    const bool is_verbs = strncmp(rail->address.provider, "verbs", strlen("verbs")) == 0;
    if (is_on_one_host && !is_verbs && !rail->settings->devices)
        return choose_among(rail, NULL);
    struct ppi_devices devices;
    pp_status status = ppi_select_devices(rail->settings, is_verbs ? PPI_RDMA_PORT : PPI_INTERFACE,
                                          others, &devices);
    if (status != PP_OK)
        return status;
    status = choose_among(rail, &devices);
    ppi_devices_free(&devices);
    return status;
}
