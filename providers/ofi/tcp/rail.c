/* The tcp provider's descriptor. Opens and frees a rail, and sets up the endpoints of its links. */
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/common/leaks.h"
#include "providers/ofi/tcp/tcp.h"
#include "system/net/socket.h"
#include "system/tcp_stats.h"

enum { QUEUE_SIZE = 1024, OWN_DESCRIPTORS = 16 };
/* Each piece costs a system call, and the kernel passes it on in packets of just under 64 KiB. A
 * piece of this size, with its headers, fills two of those. */
enum { PIECE = 126 * PPI_KIB };

/* libfabric 1.17's `net` became 2.x's `tcp`. The `tcp` of 1.17 is a third slower than its `net`. */
static const char *const provider_names[] = {"net", "tcp"};

/* A link that has delivered this many bytes is taken to have carried large packets. */
enum { BULK = 64 * PPI_KIB };

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)rail, (void)rank;
    return ((const struct ppi_tcp_address *)address)->port != 0;
}

static pp_status connect_link(struct ppi_rail *base, const void *address,
                              const struct ppi_hello *hello, const void *key,
                              struct ppi_link **made, struct ppi_error *error)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(base);
    union ppi_endpoint candidates[PPI_TCP_MOST_IPS];
    struct ppi_ofi_path paths[PPI_TCP_MOST_IPS];
    size_t count = ppi_tcp_candidates(&rail->interfaces, address, candidates);
    ppi_descriptors_reserve(count);
    for (size_t i = 0; i < count; i++) {
        paths[i] = (struct ppi_ofi_path){.destination = candidates[i]};
        if (base->device)
            paths[i].source = ppi_tcp_source(base->device, ppi_endpoint_ip(&candidates[i]));
    }
    const struct ppi_link_auth auth =
        ppi_greeting_make(&rail->ofi.auth, hello, key, address, ppi_tcp_address_size(address));
    return ppi_ofi_connect(&rail->ofi, paths, count, &auth, made, error);
}

/* The peer's kernel completes the handshake, however busy the rank is. */
static bool host_has_answered(const struct ppi_link *base)
{
    const struct ppi_ofi_link *link = ppi_ofi_link_of(base);
    union ppi_endpoint peer;
    PPI_EACH (const struct ppi_ofi_attempt, attempt, &link->race.candidates)
        if (getpeername(attempt->socket, &peer.any, &(socklen_t){sizeof peer}) == 0)
            return true;
    return false;
}

static enum ppi_link_status link_status(struct ppi_link *base, uint64_t *moved)
{
    const struct ppi_ofi_link *link = ppi_ofi_link_of(base);
    union ppi_endpoint ours, theirs;
    struct ppi_tcp_stats stats;
    if (fi_getname(&link->endpoint->fid, &ours, &(size_t){sizeof ours}) != 0 ||
        fi_getpeer(link->endpoint, &theirs, &(size_t){sizeof theirs}) != 0 ||
        !ppi_tcp_stats_read(&ours, &theirs, &stats))
        return PPI_STATUS_UNKNOWN;
    *moved = stats.progress;
    if (stats.awaits_ack)
        return stats.bytes_queued > PPI_SAFE_SEGMENT && stats.bytes_acked < BULK
                   ? PPI_FIRST_BULK_UNACKED
                   : PPI_SOME_UNACKED;
    return stats.bytes_queued == 0 && ppi_list_is_empty(&link->contexts) ? PPI_ALL_ACKED
                                                                         : PPI_RECEIVER_FULL;
}

/* Returns false if another link's cookie has the same upper half. The core then makes a new link,
 * which has a new cookie. */
static bool set_cookie(struct ppi_tcp_rail *rail, struct ppi_tcp_link *link)
{
    if (link->cookie != 0)
        return true;
    link->entry.key = link->ofi.auth.cookie >> 32;
    if (!rail->ofi.rail.is_service)
        link->cookie = rail->cookie;
    else if (!ppi_table_find(&rail->by_cookie, link->entry.key) &&
             ppi_table_add(&rail->by_cookie, &link->entry))
        link->cookie = link->ofi.auth.cookie;
    return link->cookie != 0;
}

static int set_up_endpoint(struct ppi_ofi_link *link, struct fid_ep *endpoint)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(link->link.rail);
    if (!set_cookie(rail, ppi_tcp_link_of(&link->link)))
        return -FI_EAGAIN;
    ppi_ofi_pause_leak_check();
    int result = fi_ep_bind(endpoint, &rail->queue.handle->fid, FI_TRANSMIT | FI_RECV);
    ppi_ofi_resume_leak_check();
    if (result == 0)
        result = fi_ep_bind(endpoint, &rail->receives->fid, 0);
    return result == 0 ? fi_enable(endpoint) : result;
}

static void release_link(struct ppi_ofi_link *link)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(link->link.rail);
    const struct ppi_tcp_link *ours = ppi_tcp_link_of(&link->link);
    if (rail->ofi.rail.is_service && ours->cookie != 0)
        ppi_table_remove(&rail->by_cookie, &ours->entry);
    ppi_ofi_queue_adopt(&rail->queue, &link->contexts);
}

static pp_status register_memory(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                                 struct ppi_registration *registration, struct ppi_error *error)
{
    return ppi_ofi_register_remote(&ppi_ofi_rail_of(base)->domain, data, size, rights, registration,
                                   error);
}

static void destroy(struct ppi_rail *base)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(base);
    ppi_ofi_rail_close(&rail->ofi);
    ppi_ofi_close_object(rail->receives);
    ppi_ofi_queue_adopt(&rail->queue, &rail->to_post);
    ppi_ofi_queue_adopt(&rail->queue, &rail->posted);
    ppi_ofi_queue_adopt(&rail->queue, &rail->held);
    ppi_ofi_queue_close(&rail->queue);
    ppi_ofi_close_object(rail->wait_set);
    ppi_ofi_buffers_free(&rail->buffers);
    ppi_ofi_domain_close(&rail->ofi.domain);
    ppi_interfaces_free(&rail->interfaces);
    ppi_table_free(&rail->by_cookie);
    free(rail);
}

static const struct ppi_rail_ops ops = {
    .reaches = reaches,
    .connect = connect_link,
    .host_has_answered = host_has_answered,
    .link_status = link_status,
    .accept = ppi_ofi_accept,
    .close = ppi_ofi_close,
    .next_change = ppi_tcp_next_change,
    .send = ppi_tcp_send,
    .post_parts = ppi_tcp_post_parts,
    .register_memory = register_memory,
    .deregister_memory = ppi_ofi_deregister,
    .write = ppi_tcp_write,
    /* There is no read. A read is half as fast as a write, and libfabric 1.17 frees a read twice if
     * its link closes midway. */
    .poll = ppi_tcp_poll,
    .release = ppi_tcp_release,
    .arm = ppi_tcp_arm,
    .destroy = destroy,
};

static pp_status find_info(struct ppi_rail *base, struct fi_info *hints)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(base);
    struct ppi_ofi_domain *domain = &rail->ofi.domain;
    hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->cq_data_size = sizeof rail->cookie;
    for (size_t i = 0; i < sizeof provider_names / sizeof *provider_names && !domain->info; i++)
        domain->info = ppi_ofi_find_info(&domain->library, hints, provider_names[i], "127.0.0.1");
    if (!domain->info)
        return ppi_fail(PP_ERR_PROVIDER,
                        "libfabric offers no tcp provider; it must be 1.17 or "
                        "later, and FI_PROVIDER, if it is set, must allow `net` or `tcp`");
    rail->is_net = strcmp(domain->info->fabric_attr->prov_name, "net") == 0;
    rail->ofi.rail.tag_bits =
        8 * (unsigned)ppi_min(domain->info->domain_attr->cq_data_size, base->is_service ? 4 : 8);
    return PP_OK;
}

/* The event queue's descriptor covers the links' sockets too, so the completion queue needs no wait
 * object, which would cost a system call for each completion. */
static int open_event_queue(struct ppi_tcp_rail *rail)
{
    struct fid_fabric *fabric = rail->ofi.domain.fabric;
    struct fi_eq_attr attributes = {.wait_obj = FI_WAIT_FD};
    /* With `net`, fi_trywait does not reset the descriptor, which then stays readable. fi_wait
     * does. */
    if (rail->is_net) {
        int result = fabric->ops->wait_open(fabric, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD},
                                            &rail->wait_set);
        if (result != 0)
            return result;
        attributes = (struct fi_eq_attr){.wait_obj = FI_WAIT_SET, .wait_set = rail->wait_set};
    }
    int result = fi_eq_open(fabric, &attributes, &rail->ofi.events, NULL);
    if (result != 0)
        return result;
    return fi_control(rail->wait_set ? &rail->wait_set->fid : &rail->ofi.events->fid, FI_GETWAIT,
                      &rail->ofi.rail.fd);
}

static pp_status open_queues(struct ppi_tcp_rail *rail)
{
    const struct ppi_ofi_domain *domain = &rail->ofi.domain;
    int result = open_event_queue(rail);
    if (result == 0)
        result = ppi_ofi_queue_open(&rail->queue, domain, QUEUE_SIZE, FI_WAIT_NONE);
    if (result == 0)
        result = fi_srx_context(domain->handle, domain->info->rx_attr, &rail->receives, NULL);
    return ppi_ofi_check(domain, result, "open its queues");
}

static pp_status post_receives(struct ppi_tcp_rail *rail, const struct ppi_rail_config *config)
{
    /* Each buffer holds a frame, and the piece of payload that the frame may carry. */
    ppi_ofi_buffers_init(&rail->buffers, &rail->ofi.domain,
                         ppi_round_up(PPI_FRAME_SIZE + PIECE, PPI_FRAME_SIZE), config->numa_node);
    if (!ppi_tcp_add_receives(rail))
        return ppi_out_of_memory("receive buffers");
    rail->wanted_count = PPI_TCP_RECEIVES;
    ppi_tcp_post_receives(rail);
    return PP_OK;
}

/* Listens on the device's own addresses, so that the rails of a lane can share one port of a narrow
 * range. An address that cannot be bound, such as a tentative IPv6 address, is not offered. */
static pp_status listen_on_device(struct ppi_tcp_rail *rail, const struct ppi_device *device,
                                  struct ppi_port_range range)
{
    struct ppi_tcp_address *address = &rail->address;
    pp_status status = PP_OK;
    for (size_t i = 0; i < device->address_count && address->count < PPI_TCP_MOST_IPS; i++) {
        status = ppi_ofi_listen(&rail->ofi, device->addresses[i].ip, range, &address->port);
        if (status != PP_OK)
            continue;
        address->ips[address->count++] = device->addresses[i].ip;
        range = (struct ppi_port_range){address->port, address->port};
    }
    return address->count > 0 ? ppi_interfaces_list(&rail->interfaces, ppi_thread_error()) : status;
}

static const struct ppi_ofi_transport transport = {
    sizeof(struct ppi_tcp_link), find_info, ppi_ofi_begin_attempts, set_up_endpoint, release_link,
    .has_sockets = true};

static pp_status open_rail(struct ppi_rail *base, const struct ppi_rail_config *config)
{
    struct ppi_tcp_rail *rail = ppi_tcp_rail_of(base);
    base->address = &rail->address;
    base->links_per_pair = (unsigned)config->settings->tcp_streams;
    base->max_stripe = config->settings->max_chunk_size;
    PPI_INIT_LISTS(&rail->to_post, &rail->posted, &rail->held);

    /* libfabric accepts connections by itself, so reserve a descriptor for every rank on every
     * lane. */
    ppi_descriptors_reserve(OWN_DESCRIPTORS + (size_t)config->size * config->settings->lanes);
    pp_status status = ppi_ofi_rail_open(&rail->ofi, &transport, config);
    /* libfabric delivers what a listener sends before we have checked the listener's proof. So a
     * frame must carry a cookie that only the job knows, and a memory key must be too long to
     * guess. */
    rail->cookie = ppi_sign_word(&rail->ofi.auth.token, "cookie", "", 0);
    rail->ofi.domain.has_long_keys = true;
    if (status == PP_OK)
        status = open_queues(rail);
    if (status == PP_OK)
        status = post_receives(rail, config);
    const struct ppi_port_range range = config->settings->port_range;
    if (status == PP_OK)
        status = config->device
                     ? listen_on_device(rail, config->device, range)
                     : ppi_ofi_listen(&rail->ofi, ppi_ip_loopback(), range, &rail->address.port);
    base->address_size = ppi_tcp_address_size(&rail->address);
    return status;
}

const struct ppi_provider ppi_tcp_provider = {
    .reach = PPI_REACHES_NETWORK,
    .uses_devices = true,
    .device_kind = PPI_INTERFACE,
    .runs_on_loopback = true,
    .is_fallback = true,
    .rail_size = sizeof(struct ppi_tcp_rail),
    .rail = {.provider = "tcp",
             .ops = &ops,
             .caps = {.zero_copy_send = true,
                      .write = true,
                      .rma_put = true,
                      .connect_status = true,
                      .link_status = true},
             .piece_size = PIECE,
             .rendezvous_threshold = 256 * PPI_KIB},
    .open = open_rail,
};
