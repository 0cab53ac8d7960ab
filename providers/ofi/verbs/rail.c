/* The verbs provider's descriptor. Opens and frees a rail on one port of an RDMA device. */
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/verbs/verbs.h"
#include "system/devices.h"
#include "system/locked_memory.h"

enum {
    /* This leaves room for the frame's header and the parcel's announcement. */
    PIECE = PPI_VERBS_BUFFER - 2 * PPI_CACHE_LINE,
    OWN_DESCRIPTORS = 16,
};

static bool reaches(const struct ppi_rail *base, int rank, const void *address)
{
    (void)rank;
    const struct ppi_verbs_address *theirs = address;
    return theirs->port != 0 &&
           ppi_ip_is_v4(theirs->ip) == ppi_ip_is_v4(ppi_verbs_rail_of(base)->address.ip);
}

/* The source address is what ties the queue pair to this rail's device. */
static pp_status connect_link(struct ppi_rail *base, const void *address,
                              const struct ppi_hello *hello, const void *key,
                              struct ppi_link **made, struct ppi_error *error)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base);
    const struct ppi_verbs_address *theirs = address;
    const struct ppi_ofi_path path = {.source = ppi_ofi_address(&rail->ofi, rail->address.ip, 0),
                                      .destination =
                                          ppi_ofi_address(&rail->ofi, theirs->ip, theirs->port)};
    const struct ppi_link_auth auth =
        ppi_greeting_make(&rail->ofi.auth, hello, key, theirs, sizeof *theirs);
    return ppi_ofi_connect(&rail->ofi, &path, 1, &auth, made, error);
}

/* The peer's device acknowledges each work request, which then completes. */
static enum ppi_link_status link_status(struct ppi_link *base, uint64_t *moved)
{
    const struct ppi_verbs_link *link = ppi_verbs_link_of(base);
    *moved = link->completions;
    if (link->posted > 0)
        return PPI_SOME_UNACKED;
    return link->transfer.last || link->credits <= 1 ? PPI_RECEIVER_FULL : PPI_ALL_ACKED;
}

/* The core calls this now and then even on an idle rail, so it also does the housekeeping. */
static bool next_change(struct ppi_rail *base, struct ppi_change *change)
{
    ppi_verbs_sweep_buffers(base);
    ppi_verbs_connect_resolved(ppi_verbs_rail_of(base));
    return ppi_ofi_next_change(base, change);
}

static void destroy(struct ppi_rail *base)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base);
    ppi_ofi_rail_close(&rail->ofi);
    ppi_verbs_close_resolver(rail);
    ppi_verbs_close_queues(rail);
    ppi_verbs_close_memory(rail);
    ppi_ofi_domain_close(&rail->ofi.domain);
    free(rail);
}

static const struct ppi_rail_ops ops = {
    .reaches = reaches,
    .connect = connect_link,
    .link_status = link_status,
    .accept = ppi_ofi_accept,
    .close = ppi_ofi_close,
    .next_change = next_change,
    .send = ppi_verbs_send,
    .register_memory = ppi_verbs_register,
    .deregister_memory = ppi_ofi_deregister,
    .hold_buffer = ppi_verbs_hold_buffer,
    .drop_buffer = ppi_verbs_drop_buffer,
    .sweep_buffers = ppi_verbs_sweep_buffers,
    .write = ppi_verbs_write,
    .read_registered = ppi_verbs_read,
    .poll = ppi_verbs_poll,
    .release = ppi_verbs_release,
    .arm = ppi_verbs_arm,
    .destroy = destroy,
};

static pp_status find_info(struct ppi_rail *rail, struct fi_info *hints)
{
    struct ppi_ofi_domain *domain = &ppi_ofi_rail_of(rail)->domain;
    const struct ppi_device *device = rail->device;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    const struct ppi_ip ip = ppi_verbs_rail_of(rail)->address.ip;
    /* A port with only a GID is found by its domain's name. Each endpoint is told the GID later. */
    const bool has_ip = !ppi_is_addressed_by_gid(device);
    if (has_ip)
        hints->addr_format = ppi_ip_is_v4(ip) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
    hints->tx_attr->size = hints->rx_attr->size = PPI_VERBS_DEPTH;
    hints->tx_attr->iov_limit = hints->rx_attr->iov_limit = 1;
    hints->domain_attr->name = (char *)device->domain;
    hints->domain_attr->mr_mode = PPI_OFI_MR_MODES;
    hints->domain_attr->cq_data_size = sizeof(uint32_t);
    const struct ppi_address_text source = ppi_ip_text(ip);
    domain->info = ppi_ofi_find_info(&domain->library, hints, "verbs", has_ip ? source.text : NULL);
    hints->domain_attr->name = NULL;
    if (!domain->info)
        return ppi_fail(PP_ERR_PROVIDER,
                        "libfabric's verbs provider does not offer %s at %s; check `fi_info -p "
                        "verbs`, FI_PROVIDER, and access to /dev/infiniband%s",
                        device->name, source.text, ppi_locked_memory_advice().text);
    return PP_OK;
}

static const struct ppi_ofi_transport transport = {sizeof(struct ppi_verbs_link),
                                                   find_info,
                                                   ppi_verbs_resolve,
                                                   ppi_verbs_set_up_endpoint,
                                                   ppi_verbs_release_link,
                                                   .has_sockets = false};

static pp_status open_rail(struct ppi_rail *base, const struct ppi_rail_config *config)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base);
    base->address = &rail->address;
    base->links_per_pair = (unsigned)config->settings->qps_per_peer;
    PPI_INIT_LISTS(&rail->queues, &rail->to_post, &rail->due);
    const struct ppi_device *device = config->device;
    rail->address.ip = ppi_is_addressed_by_gid(device) ? device->gid : device->addresses[0].ip;

    ppi_descriptors_reserve(OWN_DESCRIPTORS);
    /* Raise the limit before libfabric probes the devices, which creates a queue pair on each. */
    ppi_locked_memory_raise();
    pp_status status = ppi_ofi_rail_open(&rail->ofi, &transport, config);
    if (status == PP_OK)
        status = ppi_verbs_open_memory(rail, config);
    if (status == PP_OK)
        status = ppi_verbs_open_queues(rail, config);
    if (status == PP_OK)
        status = ppi_verbs_open_resolver(rail);
    if (status == PP_OK)
        status = ppi_ofi_listen(&rail->ofi, rail->address.ip, config->settings->port_range,
                                &rail->address.port);
    return status;
}

const struct ppi_provider ppi_verbs_provider = {
    .reach = PPI_REACHES_NETWORK,
    .uses_devices = true,
    .device_kind = PPI_RDMA_PORT,
    .is_rdma = true,
    .rail_size = sizeof(struct ppi_verbs_rail),
    .rail = {.provider = "verbs",
             .ops = &ops,
             .caps = {.write = true,
                      .rma_put = true,
                      .rma_get = true,
                      .acks_early = true,
                      .holds_buffers = true,
                      .link_status = true},
             .address_size = sizeof(struct ppi_verbs_address),
             .piece_size = PIECE,
             /* The sender copies an eager payload twice, because it keeps frames to retransmit. */
             .rendezvous_threshold = 64 * PPI_KIB,
             .max_stripe = 64 * PPI_MIB,
             .tag_bits = 32},
    .open = open_rail,
};
