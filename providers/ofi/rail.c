/* Opens and frees a tcp rail: libfabric's objects, the receive buffers and the listener. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/error.h"
#include "providers/ofi/ofi.h"

enum { QUEUE_SIZE = 1024, OWN_DESCRIPTORS = 16 };

/* 1.17's `net` became 2.x's `tcp`. 1.17's own `tcp` is a third slower. */
static const char *const provider_names[] = {"net", "tcp"};

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)rail, (void)rank;
    return ((const struct ppi_tcp_address *)address)->port != 0;
}

static void close_object(void *object)
{
    /* Each of libfabric's objects begins with its fid. */
    if (object)
        fi_close(object);
}

static void destroy(struct ppi_rail *base)
{
    struct ppi_ofi_rail *rail = ppi_ofi_rail_of(base);
    if (rail->listener)
        ppi_ofi_drop_requests(rail);
    close_object(rail->listener);
    close_object(rail->receives);
    close_object(rail->completions);
    close_object(rail->events);
    close_object(rail->wait_set);
    close_object(rail->domain);
    close_object(rail->fabric);
    if (rail->info)
        rail->library.freeinfo(rail->info);
    ppi_list_splice(&rail->spare, &rail->retired);
    for (void *context; (context = ppi_list_pop(&rail->spare));)
        free(context);
    ppi_interfaces_free(&rail->interfaces);
    if (rail->spare_fd >= 0)
        close(rail->spare_fd);
    free(rail->buffers);
    free(rail);
}

static const struct ppi_rail_ops ops = {
    .reaches = reaches,
    .connect = ppi_ofi_connect,
    .accept = ppi_ofi_accept,
    .close = ppi_ofi_close,
    .next_change = ppi_ofi_next_change,
    .send = ppi_ofi_send,
    .expose = ppi_ofi_expose,
    .conceal = ppi_ofi_conceal,
    .write = ppi_ofi_write,
    .read_exposed = ppi_ofi_read,
    .poll = ppi_ofi_poll,
    .release = ppi_ofi_release,
    .arm = ppi_ofi_arm,
    .destroy = destroy,
};

struct ppi_errno_text ppi_ofi_error_text(const struct ppi_ofi_rail *rail, int error)
{
    error = abs(error);
    if (error < FI_ERRNO_OFFSET)
        return ppi_errno_text(error);
    struct ppi_errno_text out;
    snprintf(out.text, sizeof out.text, "%s", rail->library.strerror(error));
    return out;
}

static pp_status check(const struct ppi_ofi_rail *rail, int result, const char *what)
{
    if (result == 0)
        return PP_OK;
    return ppi_fail(PP_ERR_PROVIDER, "libfabric's %s provider cannot %s: %s",
                    rail->info->fabric_attr->prov_name, what,
                    ppi_ofi_error_text(rail, result).text);
}

struct fi_info *ppi_ofi_info_for(const struct ppi_ofi_rail *rail, const union ppi_endpoint *address,
                                 bool is_source)
{
    struct fi_info *info = rail->library.dupinfo(rail->info);
    void *copy = info ? malloc(sizeof *address) : NULL;
    if (!copy) {
        rail->library.freeinfo(info);
        return NULL;
    }
    memcpy(copy, address, sizeof *address);
    free(info->src_addr);
    info->addr_format = address->any.sa_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
    info->src_addr = is_source ? copy : NULL;
    info->src_addrlen = is_source ? ppi_endpoint_size(address) : 0;
    info->dest_addr = is_source ? NULL : copy;
    info->dest_addrlen = is_source ? 0 : ppi_endpoint_size(address);
    return info;
}

/* Hints can silently select a layered provider, so compare the name that comes back. */
static struct fi_info *find_info(const struct ppi_libfabric *library, struct fi_info *hints,
                                 const char *name)
{
    struct fi_info *list = NULL, *found = NULL;
    hints->fabric_attr->prov_name = (char *)name;
    if (library->getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE | FI_NUMERICHOST, hints,
                         &list) == 0) {
        for (const struct fi_info *info = list; info && !found; info = info->next)
            if (strcmp(info->fabric_attr->prov_name, name) == 0)
                found = library->dupinfo(info);
        library->freeinfo(list);
    }
    hints->fabric_attr->prov_name = NULL;
    return found;
}

static pp_status choose_provider(struct ppi_ofi_rail *rail)
{
    struct fi_info *hints = rail->library.dupinfo(NULL);
    if (!hints)
        return ppi_out_of_memory("libfabric's hints");
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_MSG;
    hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->cq_data_size = sizeof(uint32_t);
    for (size_t i = 0; i < sizeof provider_names / sizeof *provider_names && !rail->info; i++)
        rail->info = find_info(&rail->library, hints, provider_names[i]);
    rail->library.freeinfo(hints);
    if (!rail->info)
        return ppi_fail(PP_ERR_PROVIDER,
                        "libfabric offers no tcp provider; it must be 1.17 or "
                        "later, and FI_PROVIDER, if it is set, must allow `net` or `tcp`");
    rail->is_net = strcmp(rail->info->fabric_attr->prov_name, "net") == 0;
    rail->rail.inject_size = rail->info->tx_attr->inject_size;
    rail->rail.tag_bits = 8 * (unsigned)ppi_min(rail->info->domain_attr->cq_data_size, 8);
    return PP_OK;
}

/* The event queue's descriptor covers the links' sockets too, so the completion queue needs no wait
 * object, which would cost a system call for each completion. */
static int open_event_queue(struct ppi_ofi_rail *rail)
{
    struct fi_eq_attr attributes = {.wait_obj = FI_WAIT_FD};
    /* net's fi_trywait does not reset the descriptor, which then stays readable; fi_wait does. */
    if (rail->is_net) {
        int result = rail->fabric->ops->wait_open(
            rail->fabric, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD}, &rail->wait_set);
        if (result != 0)
            return result;
        attributes = (struct fi_eq_attr){.wait_obj = FI_WAIT_SET, .wait_set = rail->wait_set};
    }
    int result = fi_eq_open(rail->fabric, &attributes, &rail->events, NULL);
    if (result != 0)
        return result;
    return fi_control(rail->wait_set ? &rail->wait_set->fid : &rail->events->fid, FI_GETWAIT,
                      &rail->rail.fd);
}

static pp_status open_queues(struct ppi_ofi_rail *rail)
{
    /* A fabric for each rail, because reading an event queue drives every domain of its fabric. */
    int result = rail->library.fabric(rail->info->fabric_attr, &rail->fabric, NULL);
    if (result == 0)
        result = fi_domain(rail->fabric, rail->info, &rail->domain, NULL);
    if (result == 0)
        result = open_event_queue(rail);
    struct fi_cq_attr attributes = {.size = QUEUE_SIZE, .format = FI_CQ_FORMAT_DATA};
    if (result == 0)
        result = fi_cq_open(rail->domain, &attributes, &rail->completions, NULL);
    if (result == 0)
        result = fi_srx_context(rail->domain, rail->info->rx_attr, &rail->receives, NULL);
    return check(rail, result, "open its queues");
}

static pp_status post_receives(struct ppi_ofi_rail *rail)
{
    rail->buffers = aligned_alloc(PPI_FRAME_SIZE, (size_t)PPI_OFI_RECEIVES * PPI_OFI_RECEIVE_SIZE);
    if (!rail->buffers)
        return ppi_out_of_memory("receive buffers");
    for (size_t i = 0; i < PPI_OFI_RECEIVES; i++) {
        rail->receive_contexts[i].buffer = rail->buffers + i * PPI_OFI_RECEIVE_SIZE;
        ppi_list_append(&rail->to_post, &rail->receive_contexts[i].node);
    }
    ppi_ofi_release(&rail->rail);
    return PP_OK;
}

static int try_to_listen(struct ppi_ofi_rail *rail, union ppi_endpoint address)
{
    struct fi_info *info = ppi_ofi_info_for(rail, &address, true);
    if (!info)
        return -FI_ENOMEM;
    struct fid_pep *listener;
    int result = fi_passive_ep(rail->fabric, info, &listener, NULL);
    rail->library.freeinfo(info);
    if (result != 0)
        return result;
    result = fi_pep_bind(listener, &rail->events->fid, 0);
    if (result == 0)
        result = fi_listen(listener);
    if (result == 0)
        result = fi_getname(&listener->fid, &address, &(size_t){sizeof address});
    if (result != 0) {
        fi_close(&listener->fid);
        return result;
    }
    rail->listener = listener;
    rail->address.port = ppi_endpoint_port(&address);
    return 0;
}

static pp_status listen_for_links(struct ppi_ofi_rail *rail, const struct ppi_rail_config *config)
{
    /* A job on one host has no reason to be open to the network. */
    pp_status status =
        config->neighbours == config->size ? PP_OK : ppi_interfaces_list(&rail->interfaces);
    if (status != PP_OK)
        return status;
    struct ppi_ip ip = ppi_tcp_address_choose(&rail->interfaces, &rail->address);
    rail->rail.address_size = ppi_tcp_address_size(&rail->address);

    /* Neighbours start at different ports, so that few of them collide. From the top, because a
     * PP_ROOT inside the range is usually at its bottom, and a later start needs it again. */
    const struct ppi_port_range range = config->settings->port_range;
    unsigned count = range.last - range.first + 1U, start = rail->rank + rail->lane;
    int result = -FI_EADDRINUSE;
    for (unsigned i = 0; i < count && result == -FI_EADDRINUSE; i++)
        result = try_to_listen(rail,
                               ppi_endpoint_make(ip, (uint16_t)(range.last - (start + i) % count)));
    if (result == -FI_EADDRINUSE && range.first != 0)
        return ppi_fail(PP_ERR_PROVIDER,
                        "no port from %u to %u is free for the tcp provider; each "
                        "lane of each rank on a host needs one, so widen PP_PORT_RANGE",
                        range.first, range.last);
    return check(rail, result, "listen");
}

pp_status ppi_tcp_open(const struct ppi_rail_config *config, struct ppi_rail **opened)
{
    struct ppi_ofi_rail *rail = calloc(1, sizeof *rail);
    if (!rail)
        return ppi_out_of_memory("a rail");
    rail->rail = (struct ppi_rail){
        .ops = &ops,
        .provider = ppi_provider_names[PPI_TCP],
        .address = &rail->address,
        .piece_size = PPI_OFI_PIECE,
        /* The provider stages up to 9,000 bytes, and the smallest socket takes more than this. */
        .never_held = 16 * PPI_KIB,
        .rendezvous_threshold = 256 * PPI_KIB,
        .min_stripe = 512 * PPI_KIB,
        .max_stripe = 64 * PPI_MIB,
    };
    rail->spare_fd = ppi_descriptors_spare();
    rail->token = config->token;
    rail->rank = (uint32_t)config->rank;
    rail->lane = (uint32_t)config->lane;
    struct ppi_list *lists[] = {&rail->to_post, &rail->spare, &rail->orphaned, &rail->retired,
                                &rail->broken};
    for (size_t i = 0; i < sizeof lists / sizeof(struct ppi_list *); i++)
        ppi_list_init(lists[i]);

    /* libfabric accepts out of our sight, so make room for a link to every rank on every lane. */
    ppi_descriptors_reserve(OWN_DESCRIPTORS + (size_t)config->size * config->settings->lanes);
    pp_status status = ppi_libfabric_load(&rail->library);
    if (status == PP_OK)
        status = choose_provider(rail);
    if (status == PP_OK)
        status = open_queues(rail);
    if (status == PP_OK)
        status = post_receives(rail);
    if (status == PP_OK)
        status = listen_for_links(rail, config);
    if (status == PP_OK)
        *opened = &rail->rail;
    else
        destroy(&rail->rail);
    return status;
}
