/* Finds a peer's hardware address before libfabric is asked to connect to it.
 *
 * libfabric 1.17 does that inside fi_endpoint, and blocks for up to 2 s if nobody answers. Each try
 * on a dead rail would stall the lane for so long. After this, it finds the kernel's answer ready.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "providers/ofi/verbs/verbs.h"
#include "system/children.h"
#include "system/descriptors.h"
#include "system/loader.h"

enum { TIMEOUT_MS = 2000 };

pp_status ppi_verbs_open_resolver(struct ppi_verbs_rail *rail)
{
    struct ppi_verbs_resolver *resolver = &rail->resolver;
    const struct ppi_symbol symbols[] = {
        {"rdma_create_event_channel", &resolver->create_channel},
        {"rdma_destroy_event_channel", &resolver->destroy_channel},
        {"rdma_create_id", &resolver->create_id},
        {"rdma_destroy_id", &resolver->destroy_id},
        {"rdma_resolve_addr", &resolver->resolve},
        {"rdma_get_cm_event", &resolver->get_event},
        {"rdma_ack_cm_event", &resolver->ack_event},
        {0},
    };
    const char *failure = ppi_load_library("librdmacm.so.1", symbols);
    if (failure)
        return ppi_fail(PP_ERR_PROVIDER, "verbs needs rdma-core's librdmacm: %s", failure);
    resolver->channel = resolver->create_channel();
    if (resolver->channel)
        ppi_hide_from_children(resolver->channel->fd);
    if (!resolver->channel || fcntl(resolver->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        !ppi_epoll_add(rail->ofi.rail.fd, resolver->channel->fd, NULL))
        return ppi_ofi_check(&rail->ofi.domain, -errno, "open a channel to the RDMA CM");
    return PP_OK;
}

void ppi_verbs_close_resolver(struct ppi_verbs_rail *rail)
{
    if (!rail->resolver.channel)
        return;
    ppi_forget_hidden(rail->resolver.channel->fd);
    rail->resolver.destroy_channel(rail->resolver.channel);
}

void ppi_verbs_stop_resolving(struct ppi_verbs_link *link)
{
    struct ppi_verbs_resolver *resolver = &ppi_verbs_rail_of(link->ofi.link.rail)->resolver;
    if (!link->resolving)
        return;
    resolver->destroy_id(link->resolving);
    resolver->under_way--;
    link->resolving = NULL;
}

void ppi_verbs_resolve(struct ppi_ofi_link *base)
{
    struct ppi_verbs_link *link = ppi_verbs_link_of(&base->link);
    struct ppi_verbs_resolver *resolver = &ppi_verbs_rail_of(link->ofi.link.rail)->resolver;
    struct ppi_ofi_attempt *attempt = &link->ofi.attempts[0];
    /* A GID is the hardware address. */
    if (attempt->source.any.sa_family == AF_IB) {
        ppi_ofi_begin_attempts(base);
        return;
    }
    struct rdma_cm_id *id;
    if (resolver->create_id(resolver->channel, &id, link, RDMA_PS_TCP) != 0) {
        ppi_ofi_break(&link->ofi, errno);
        return;
    }
    link->resolving = id;
    resolver->under_way++;
    if (resolver->resolve(id, &attempt->source.any, &attempt->candidate.to.any, TIMEOUT_MS) != 0)
        ppi_ofi_break(&link->ofi, errno);
}

void ppi_verbs_connect_resolved(struct ppi_verbs_rail *rail)
{
    struct ppi_verbs_resolver *resolver = &rail->resolver;
    struct rdma_cm_event *event;
    while (resolver->under_way > 0 && resolver->get_event(resolver->channel, &event) == 0) {
        struct ppi_verbs_link *link = event->id->context;
        const bool is_resolved = event->event == RDMA_CM_EVENT_ADDR_RESOLVED;
        resolver->ack_event(event);
        ppi_verbs_stop_resolving(link);
        if (is_resolved)
            ppi_ofi_begin_attempts(&link->ofi);
        else
            ppi_ofi_break(&link->ofi, FI_EHOSTUNREACH);
    }
}
