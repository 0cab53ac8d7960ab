/* Opens and closes a rail's libfabric objects. They are also closed while the rail lives on, when
 * that is the only way to cancel a transfer. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "providers/ofi/common/descriptors.h"
#include "providers/ofi/common/leaks.h"
#include "providers/ofi/common/signals.h"
#include "providers/ofi/rdm/rdm.h"

static int open_completions(struct ppi_rdm_rail *rail, bool *has_wait)
{
    /* The queue has room for all that the endpoint lets us post, because some providers cannot
     * report an overrun. */
    const size_t size = rail->offer->tx_attr->size + rail->offer->rx_attr->size;
    /* The wait descriptor of 1.17's `net` stays readable for ever, and rxd retransmits only when
     * polled. */
    bool may_wait = !ppi_rdm_is(rail, "net") && !strstr(rail->address.provider, "ofi_rxd");
    *has_wait = may_wait && ppi_ofi_queue_open(&rail->queue, &rail->domain, size, FI_WAIT_FD) == 0;
    return *has_wait ? 0 : ppi_ofi_queue_open(&rail->queue, &rail->domain, size, FI_WAIT_NONE);
}

/* efa reports the errors of its own operations on an event queue, such as a handshake with a rank
 * that has died. With no such queue, efa aborts the process. */
static int open_errors(struct ppi_rdm_rail *rail)
{
    if (!strstr(rail->address.provider, "efa"))
        return 0;
    return fi_eq_open(rail->domain.fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE},
                      &rail->errors, NULL);
}

/* Such an error names no peer, and needs no action: the control socket shows a peer's end, and
 * loss_check.c finds a message that was lost. Only a lack of memory is the user's to mend. */
void ppi_rdm_log_errors(struct ppi_rdm_rail *rail)
{
    for (struct fi_eq_err_entry entry = {0};
         rail->errors && fi_eq_readerr(rail->errors, &entry, 0) > 0;
         entry = (struct fi_eq_err_entry){0})
        ppi_log(rail->log, abs(entry.err) == FI_ENOMEM ? PP_LOG_WARN : PP_LOG_INFO,
                "an operation of %s itself has failed: %s", rail->provider,
                ppi_ofi_error_text(&rail->domain, entry.err).text);
}

/* Since libfabric 2.0, a failed fi_enable in rxm frees memory that fi_close would free again. */
static bool can_close_after_failed_enable(const struct ppi_rdm_rail *rail)
{
    return !strstr(rail->address.provider, "ofi_rxm") ||
           FI_MAJOR(rail->offer->fabric_attr->prov_version) < 200;
}

/* Leaks an endpoint that cannot be closed, along with the objects that it is bound to. Closing
 * those would make rxm free memory that is still in use. */
static void abandon(struct ppi_rdm_rail *rail, const struct fid_ep *endpoint)
{
    ppi_ofi_ignore_leak(endpoint);
    rail->queue.handle = NULL;
    rail->addresses = NULL;
    rail->domain.is_held_open = true;
}

static int enable_endpoint(struct ppi_rdm_rail *rail)
{
    struct fid_ep *endpoint;
    const int hint = ppi_descriptors_next(rail->rail.fd);
    int result = fi_endpoint(rail->domain.handle, rail->domain.info, &endpoint, NULL);
    if (result != 0)
        return result;
    result = fi_ep_bind(endpoint, &rail->addresses->fid, 0);
    if (result == 0)
        result = fi_ep_bind(endpoint, &rail->queue.handle->fid, FI_TRANSMIT | FI_RECV);
    if (result == 0 && rail->errors)
        result = fi_ep_bind(endpoint, &rail->errors->fid, 0);
    if (result == 0) {
        result = fi_enable(endpoint);
        if (result != 0 && !can_close_after_failed_enable(rail)) {
            abandon(rail, endpoint);
            return result;
        }
    }
    memset(rail->endpoint_info.name, 0, sizeof rail->endpoint_info.name);
    if (result == 0)
        result = fi_getname(&endpoint->fid, rail->endpoint_info.name,
                            &(size_t){sizeof rail->endpoint_info.name - 1});
    if (result != 0) {
        fi_close(&endpoint->fid);
        return result;
    }
    rail->domain.endpoint = endpoint;
    rail->fabric_listener = ppi_rdm_source_ip(rail->domain.info)
                                ? ppi_ofi_claim_socket(&endpoint->fid, NULL, hint)
                                : -1;
    return 0;
}

static void close_queue_and_addresses(struct ppi_rdm_rail *rail)
{
    ppi_ofi_queue_close(&rail->queue);
    ppi_ofi_close_object(rail->errors);
    rail->errors = NULL;
    ppi_ofi_close_object(rail->addresses);
    rail->addresses = NULL;
}

/* Each attempt gets a new queue and address vector, because rxm's keep using an endpoint that
 * failed. */
static int try_to_open(struct ppi_rdm_rail *rail)
{
    struct fi_av_attr vector = {.type = rail->offer->domain_attr->av_type};
    bool has_wait = false;
    int result = fi_av_open(rail->domain.handle, &vector, &rail->addresses, NULL);
    if (result == 0)
        result = open_completions(rail, &has_wait);
    if (result == 0)
        result = open_errors(rail);
    if (result == 0)
        result = enable_endpoint(rail);
    if (result != 0)
        close_queue_and_addresses(rail);
    else if (has_wait)
        ppi_rdm_watch_completion_queue(rail);
    return result;
}

/* A provider with IP addresses listens on a port, which must be one that the firewall lets
 * through. */
static int open_within_port_range(struct ppi_rdm_rail *rail)
{
    const struct ppi_port_range range = rail->settings->port_range;
    union ppi_endpoint *source = ppi_rdm_source_ip(rail->domain.info);
    if (!source || range.first == 0)
        return try_to_open(rail);
    unsigned count = range.last - range.first + 1U;
    int result = -FI_EADDRINUSE;
    for (unsigned i = 0; i < count && result == -FI_EADDRINUSE; i++) {
        /* The port is at the same offset in both address families. */
        source->v4.sin_port =
            htons((uint16_t)(range.last - (rail->auth.rank + rail->auth.lane + i) % count));
        result = try_to_open(rail);
    }
    return result;
}

static pp_status open_objects(struct ppi_rdm_rail *rail, struct ppi_error *error)
{
    const int result = open_within_port_range(rail);
    pp_status status = ppi_ofi_check_with(error, &rail->domain, result, "open an endpoint");
    if (result == -FI_EADDRINUSE)
        ppi_error_set(
            error, "%s; each lane of each rank on a host needs two ports, so widen PP_PORT_RANGE",
            error->text);
    if (result == -FI_EINVAL && ppi_rdm_is(rail, "verbs;ofi_rxm"))
        ppi_error_set(
            error, "%s; if the device's queues are small, set FI_UNIVERSE_SIZE to the job's size",
            error->text);
    return status;
}

pp_status ppi_rdm_open_endpoint(struct ppi_rdm_rail *rail, struct ppi_error *error)
{
    if (rail->domain.endpoint)
        return ppi_rdm_add_receives(rail, error);
    rail->domain.info = rail->domain.library.dupinfo(rail->offer);
    if (!rail->domain.info)
        return ppi_out_of_memory_with(error, "libfabric's attributes");
    rail->domain.registrations = &rail->rail.registrations;
    ppi_ofi_buffers_init(&rail->buffers, &rail->domain,
                         ppi_round_up(rail->message_size, PPI_CACHE_LINE), rail->numa_node);
    /* libfabric's shm provider installs signal handlers with its first endpoint. */
    const struct ppi_signals signals = ppi_signals_save();
    pp_status status = ppi_ofi_domain_open(&rail->domain, error);
    if (status == PP_OK)
        status = open_objects(rail, error);
    ppi_signals_restore(&signals);
    if (status == PP_OK)
        status = ppi_rdm_add_receives(rail, error);
    if (status != PP_OK) {
        ppi_rdm_close_endpoint(rail);
        return status;
    }
    rail->openings++;
    rail->endpoint_info.needs_wake_up = rail->wait_fd < 0;
    return PP_OK;
}

static void end_registrations(struct ppi_rdm_rail *rail)
{
    PPI_EACH_BY (struct ppi_rdm_link, link, &rail->links, rail_node)
        ppi_rdm_fail_posts(link);
    ppi_rdm_revoke_registrations(rail);
    ppi_ofi_buffers_deregister(&rail->buffers);
}

void ppi_rdm_close_endpoint(struct ppi_rdm_rail *rail)
{
    if (!rail->domain.info)
        return;
    if (rail->wait_fd >= 0)
        epoll_ctl(rail->rail.fd, EPOLL_CTL_DEL, rail->wait_fd, NULL);
    /* Registrations that are bound to the endpoint must be closed before it. Other registrations
     * must be closed after it, because a transfer may use them until then. */
    if (rail->offer->domain_attr->mr_mode & FI_MR_ENDPOINT)
        end_registrations(rail);
    ppi_ofi_pause_leak_check();
    if (rail->domain.endpoint)
        ppi_ofi_close_claimed(rail->domain.endpoint, rail->fabric_listener);
    ppi_ofi_resume_leak_check();
    end_registrations(rail);

    ppi_rdm_drop_receives(rail);
    close_queue_and_addresses(rail);
    ppi_ofi_buffers_free(&rail->buffers);
    ppi_ofi_domain_close(&rail->domain);
    rail->domain = (struct ppi_ofi_domain){.library = rail->domain.library};
    rail->wait_fd = -1;
    rail->posts_pending = 0;
}
