/* Opens and closes the part of a rail that tcp and verbs share, and its listeners. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "providers/ofi/common/msg.h"
#include "system/alarm.h"
#include "system/descriptors.h"

pp_status ppi_ofi_rail_open(struct ppi_ofi_rail *rail, const struct ppi_ofi_transport *transport,
                            const struct ppi_rail_config *config)
{
    rail->transport = transport;
    rail->manager_fd = -1;
    rail->spare_fd = ppi_eventfd();
    rail->auth = ppi_rail_auth_of(config);
    rail->is_behind_nat = config->is_behind_nat;
    ppi_backlog_init(&rail->listeners.backlog, PPI_RAIL_BACKLOG);
    PPI_INIT_LISTS(&rail->broken, &rail->connecting);
    ppi_pacers_init(&rail->pacers);

    struct ppi_ofi_domain *domain = &rail->domain;
    pp_status status = ppi_libfabric_load(&domain->library, config->settings, config->size);
    if (status != PP_OK)
        return status;
    struct fi_info *hints = domain->library.dupinfo(NULL);
    if (!hints)
        return ppi_out_of_memory("libfabric's hints");
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_MSG;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    status = transport->find_info(&rail->rail, hints);
    domain->library.freeinfo(hints);
    if (status != PP_OK)
        return status;
    rail->rail.inject_size = domain->info->tx_attr->inject_size;
    return ppi_ofi_domain_open(domain, ppi_thread_error());
}

void ppi_ofi_rail_close(struct ppi_ofi_rail *rail)
{
    ppi_ofi_listeners_stop(&rail->listeners);
    if (rail->listeners.count > 0)
        ppi_ofi_drop_requests(rail);
    ppi_ofi_listeners_close(&rail->listeners);
    ppi_ofi_close_claimed(rail->events, rail->manager_fd);
    ppi_table_free(&rail->auth.filter);
    ppi_discard(rail->spare_fd);
}

/* The fi_info owns its addresses. Returns false if memory has run out. */
static bool set_address(struct fi_info *info, void **field, size_t *size,
                        const union ppi_endpoint *address)
{
    free(*field);
    *field = NULL;
    *size = 0;
    if (address->any.sa_family == AF_UNSPEC)
        return true;
    *field = malloc(sizeof *address);
    if (!*field)
        return false;
    memcpy(*field, address, sizeof *address);
    *size = ppi_endpoint_size(address);
    const sa_family_t family = address->any.sa_family;
    info->addr_format = family == AF_IB     ? FI_SOCKADDR_IB
                        : family == AF_INET ? FI_SOCKADDR_IN
                                            : FI_SOCKADDR_IN6;
    return true;
}

struct fi_info *ppi_ofi_info_for(const struct ppi_ofi_rail *rail, const struct ppi_ofi_path *path)
{
    struct fi_info *info = rail->domain.library.dupinfo(rail->domain.info);
    if (info && set_address(info, &info->src_addr, &info->src_addrlen, &path->source) &&
        set_address(info, &info->dest_addr, &info->dest_addrlen, &path->destination))
        return info;
    rail->domain.library.freeinfo(info);
    return NULL;
}

static int try_to_listen(struct ppi_ofi_rail *rail, union ppi_endpoint address, uint16_t *port)
{
    struct fi_info *info = ppi_ofi_info_for(rail, &(struct ppi_ofi_path){.source = address});
    if (!info)
        return -FI_ENOMEM;
    struct fid_pep *listener;
    const int hint = ppi_descriptors_next(rail->rail.fd);
    errno = 0;
    int result = fi_passive_ep(rail->domain.fabric, info, &listener, NULL);
    /* libfabric returns FI_EIO for any socket that it cannot create. */
    if (result == -FI_EIO && errno == EMFILE)
        result = -FI_EMFILE;
    rail->domain.library.freeinfo(info);
    if (result != 0)
        return result;
    result = fi_pep_bind(listener, &rail->events->fid, 0);
    if (result == 0)
        result = fi_listen(listener);
    if (result == 0)
        result = fi_getname(&listener->fid, &address, &(size_t){sizeof address});
    struct ppi_ofi_listeners *listeners = &rail->listeners;
    struct ppi_ofi_listener *made = &listeners->all[listeners->count];
    *made = (struct ppi_ofi_listener){listener, address, .socket = -1, .number = -1};
    listeners->placeholder = rail->rail.fd;
    if (result == 0 && rail->transport->has_sockets)
        result = ppi_ofi_listener_take_over(listeners, made, hint);
    if (result != 0) {
        ppi_ofi_close_claimed(listener, made->number);
        return result;
    }
    listeners->count++;
    *port = ppi_endpoint_port(&address);
    return 0;
}

pp_status ppi_ofi_listen(struct ppi_ofi_rail *rail, struct ppi_ip ip, struct ppi_port_range range,
                         uint16_t *port)
{
    /* The ranks of a host start at different ports, so that few of them collide. The search runs
     * down from the top, because a PP_ROOT inside the range is usually at its bottom, and a later
     * start needs that port again. */
    unsigned count = range.last - range.first + 1U, start = rail->auth.rank + rail->auth.lane;
    int result = -FI_EADDRINUSE;
    for (unsigned i = 0; i < count && result == -FI_EADDRINUSE; i++)
        result = try_to_listen(
            rail, ppi_ofi_address(rail, ip, (uint16_t)(range.last - (start + i) % count)), port);
    if (result == -FI_EADDRINUSE && range.first != 0)
        return ppi_fail(PP_ERR_PROVIDER,
                        "no port from %u to %u is free for the %s provider; each "
                        "lane of each rank on a host needs one, so widen PP_PORT_RANGE",
                        range.first, range.last, rail->rail.provider);
    return ppi_ofi_check(&rail->domain, result, "listen");
}
