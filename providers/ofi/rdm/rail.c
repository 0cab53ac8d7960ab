/* The descriptor of the `ofi:NAME` provider. Opens and frees a rail. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"
#include "system/stdio_descriptors.h"

enum { OWN_DESCRIPTORS = 16, LEAST_MESSAGE_LIMIT = 8 * PPI_KIB };

static bool reaches(const struct ppi_rail *base, int rank, const void *address)
{
    (void)rank;
    const struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    const struct ppi_rdm_address *ours = &rail->address, *theirs = address;
    if (memcmp(ours->provider, theirs->provider, sizeof ours->provider) != 0)
        return false;
    /* Within one process, libfabric's shm uses the peer's own mapping, and crashes once the peer
     * has closed. */
    return !ppi_rdm_is(rail, "shm") || (ppi_shares_network(&ours->locality, &theirs->locality) &&
                                        ours->process != theirs->process);
}

static void destroy(struct ppi_rail *base)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    ppi_listener_close(&rail->listener);
    /* The only links left are requests that the core was never told of. */
    while (!ppi_list_is_empty(&rail->changed))
        ppi_rdm_close(&PPI_OWNER(rail->changed.next, struct ppi_rdm_link, changed_node)->link);
    ppi_rdm_close_endpoint(rail);
    ppi_stdio_release();
    if (rail->offer)
        rail->domain.library.freeinfo(rail->offer);
    ppi_table_free(&rail->auth.filter);
    ppi_discard(rail->timer_fd);
    ppi_discard(base->fd);
    ppi_table_free(&rail->peers);
    ppi_table_free(&rail->by_cookie);
    ppi_interfaces_free(&rail->interfaces);
    free(rail);
}

static bool next_change(struct ppi_rail *base, struct ppi_change *change)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    /* Look for new changes only when all are reported, so that a request cannot change before the
     * core has seen it. */
    if (ppi_list_is_empty(&rail->changed)) {
        ppi_rdm_serve_sockets(rail);
        ppi_rdm_check_for_loss(rail);
        ppi_rdm_sweep_buffers(base);
        ppi_rdm_log_errors(rail);
    }
    struct ppi_list *node = ppi_list_pop(&rail->changed);
    if (!node)
        return false;
    struct ppi_rdm_link *link = PPI_OWNER(node, struct ppi_rdm_link, changed_node);
    *change = (struct ppi_change){link->change, &link->link, .hello = link->auth.greeting.hello};
    if (link->state == PPI_RDM_ENDED)
        ppi_error_set(&change->reason, "%s", link->reason);
    return true;
}

static const struct ppi_rail_ops ops = {
    .reaches = reaches,
    .connect = ppi_rdm_connect,
    .host_has_answered = ppi_rdm_host_has_answered,
    .accept = ppi_rdm_accept,
    .close = ppi_rdm_close,
    .next_change = next_change,
    .send = ppi_rdm_send,
    .register_memory = ppi_rdm_register,
    .deregister_memory = ppi_rdm_deregister,
    .hold_buffer = ppi_rdm_hold_buffer,
    .drop_buffer = ppi_rdm_drop_buffer,
    .sweep_buffers = ppi_rdm_sweep_buffers,
    .write = ppi_rdm_write,
    .read_registered = ppi_rdm_read,
    .poll = ppi_rdm_poll,
    .release = ppi_rdm_release,
    .arm = ppi_rdm_arm,
    .destroy = destroy,
};

static pp_status set_sizes(struct ppi_rdm_rail *rail)
{
    const size_t limit = rail->offer->ep_attr->max_msg_size;
    if (limit < LEAST_MESSAGE_LIMIT)
        return ppi_fail(PP_ERR_PROVIDER,
                        "%s carries messages of %zu bytes, and parcelport needs %d", rail->provider,
                        limit, LEAST_MESSAGE_LIMIT);
    rail->message_size = ppi_min(limit, PPI_RDM_MESSAGE_SIZE);
    size_t largest_frame = rail->message_size - sizeof(struct ppi_rdm_envelope);
    largest_frame -= largest_frame % PPI_ALIGNMENT;
    rail->inject_size = rail->offer->tx_attr->inject_size;
    rail->rail.piece_size = largest_frame - PPI_FRAME_SIZE;
    rail->rail.max_stripe = ppi_min(64 * PPI_MIB, limit - limit % PPI_CACHE_LINE);
    return PP_OK;
}

/* On efa and cxi, a stale key fails only the transfer that used it. rxm loses the connection and
 * the messages behind that transfer, and shm may hang, so there accesses travel in frames. Closing
 * a link stops the peer's transfers on any provider: see close.c. */
static void allow_rma_if_safe(struct ppi_rdm_rail *rail)
{
    if (!strstr(rail->address.provider, "efa") && !strstr(rail->address.provider, "cxi"))
        return;
    struct ppi_rail_caps *caps = &rail->rail.caps;
    caps->rma_put = caps->rma_get = caps->signals_in_frames = true;
    rail->rail.uses_needing_holds =
        1U << PPI_SINK | (rail->offer->domain_attr->mr_mode & FI_MR_LOCAL ? 1U << PPI_SOURCE : 0);
}

static void init(struct ppi_rdm_rail *rail, const struct ppi_rail_config *config)
{
    rail->rail.provider = rail->provider;
    rail->rail.address = &rail->address;
    *rail = (struct ppi_rdm_rail){
        .rail = rail->rail,

        .log = config->log,
        .wait_fd = -1,
        .timer_fd = -1,
        .timer_due = PPI_NEVER,
        .numa_node = config->numa_node,
        .settings = config->settings,
        .auth = ppi_rail_auth_of(config),
        .address = {.locality = ppi_locality_here(), .process = (uint64_t)getpid()},
    };
    memcpy(rail->address.provider, config->settings->providers.ofi_name, PPI_OFI_NAME_SIZE);
    snprintf(rail->provider, sizeof rail->provider, "ofi:%s", config->settings->providers.ofi_name);

    PPI_INIT_LISTS(&rail->to_post, &rail->posted, &rail->arrived, &rail->delivered, &rail->finished,
                   &rail->links, &rail->to_check, &rail->pending, &rail->changed,
                   &rail->registrations);
    ppi_pacers_init(&rail->pacers);
}

static pp_status open_rail(struct ppi_rail *base, const struct ppi_rail_config *config)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    init(rail, config);
    /* These providers of libfabric may open a socket at any time, until the rail is destroyed. */
    ppi_stdio_reserve();

    /* Each link has a control socket, and libfabric may open another socket by itself. */
    ppi_descriptors_reserve(OWN_DESCRIPTORS + 2 * (size_t)config->size * config->settings->lanes);
    const bool is_on_one_host = config->local_ranks == config->size;
    pp_status status = ppi_libfabric_load(&rail->domain.library, rail->settings, config->size);
    /* A job on one host has no reason to be open to the network. */
    if (status == PP_OK && !is_on_one_host)
        status = ppi_interfaces_list(&rail->interfaces, ppi_thread_error());
    ppi_sort_by_evidence(&rail->interfaces, config->other_hosts);
    if (status == PP_OK)
        status = ppi_rdm_select_offer(rail);
    if (status == PP_OK) {
        allow_rma_if_safe(rail);
        status = set_sizes(rail);
    }
    if (status == PP_OK)
        ppi_rdm_init_cache(rail, config);
    if (status == PP_OK)
        status = ppi_rdm_open_waits(rail);
    if (status == PP_OK)
        status = ppi_rdm_listen(rail);
    if (status == PP_OK)
        status = ppi_rdm_open_endpoint(rail, ppi_thread_error());
    return status;
}

const struct ppi_provider ppi_ofi_provider = {
    .reach = PPI_REACHES_NETWORK,
    .uses_devices = true,
    .select_devices = ppi_rdm_select_devices,
    .detect = ppi_rdm_detect,
    .rail_size = sizeof(struct ppi_rdm_rail),
    .rail = {.provider = "ofi",
             .ops = &ops,
             .caps = {.write = true, .holds_buffers = true, .connect_status = true},
             .tag_bits = 32,
             .rendezvous_threshold = 64 * PPI_KIB},
    .open = open_rail,
};
