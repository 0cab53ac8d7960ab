/* pp_listen, pp_address and pp_connect: checks their arguments, and passes them to the service. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "assembly/service.h"
#include "base/line.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/evidence.h"
#include "system/net/host_list.h"
#include "system/net/socket.h"

enum { MOST_ADDRESSES_SHOWN = 16 };

/* Where to listen. */
struct place {
    bool has_ip; /* Otherwise the listener takes all addresses. */
    struct ppi_ip ip;
    struct ppi_port_range range;
    bool has_port;
};

static void take_first_address(void *user, union ppi_endpoint address)
{
    struct place *place = user;
    if (!place->has_ip)
        place->ip = ppi_endpoint_ip(&address);
    place->has_ip = true;
}

static bool is_wildcard(struct ppi_ip ip)
{
    static const struct ppi_ip zeros;
    const size_t start = ppi_ip_is_v4(ip) ? PPI_IP_V4_OFFSET : 0;
    return memcmp(ip.bytes + start, zeros.bytes, sizeof ip.bytes - start) == 0;
}

static pp_status read_place(const char *where, struct place *place)
{
    const char *colon = strrchr(where, ':');
    const size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    const unsigned long port = digits > 0 ? strtoul(colon + 1, NULL, 10) : 0;
    /* A host list has no port 0, so the host is read with another port. */
    char list[300];
    snprintf(list, sizeof list, "%.*s:1", colon ? (int)(colon - where) : 0, where);
    const char *rest = list;
    struct ppi_host_entry entry = {0};
    if (digits == 0 || colon[1 + digits] != '\0' || port > UINT16_MAX ||
        (colon != where && (!ppi_host_list_next(&rest, &entry) || *rest != '\0')))
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_listen: '%.300s' is not host:port or :port, such as node1:5000, "
                        "[fd00::1]:5000 or :5000",
                        where);
    place->has_port = port != 0;
    if (place->has_port)
        place->range = (struct ppi_port_range){(uint16_t)port, (uint16_t)port};
    place->ip = entry.ip;
    place->has_ip = entry.is_literal && !is_wildcard(entry.ip);
    if (colon == where || entry.is_literal)
        return PP_OK;
    const int error = ppi_host_list_resolve(list, PPI_NEVER, take_first_address, place);
    if (!place->has_ip)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_listen: cannot find the host '%s': %s", entry.host,
                        gai_strerror(error));
    return PP_OK;
}

static void add_address(struct ppi_line *line, struct ppi_ip ip, uint16_t port)
{
    const union ppi_endpoint endpoint = ppi_endpoint_make(ip, port);
    ppi_line_add(line, "%s%s", line->length > 0 ? "," : "", ppi_endpoint_text(&endpoint).text);
}

static pp_status describe(const struct place *place, uint16_t port, char **address)
{
    struct ppi_interfaces interfaces = {0};
    const pp_status status =
        place->has_ip ? PP_OK : ppi_interfaces_list(&interfaces, ppi_thread_error());
    if (status != PP_OK)
        return status;
    ppi_sort_by_evidence(&interfaces, NULL);
    struct ppi_line line = {0};
    for (size_t i = 0; i < ppi_min(interfaces.count, MOST_ADDRESSES_SHOWN); i++)
        add_address(&line, interfaces.list[i].ip, port);
    if (interfaces.count == 0)
        add_address(&line, place->has_ip ? place->ip : ppi_ip_loopback(), port);
    ppi_interfaces_free(&interfaces);
    *address = strdup(line.text);
    return *address ? PP_OK : ppi_out_of_memory("an address");
}

static pp_status listen_at(struct ppi_service *service, const struct place *place)
{
    if (service->address)
        return ppi_fail(PP_ERR_STATE, "the port is listening already, at %s", service->address);
    /* The socket comes first, so that no rail takes its port from a narrow `port_range`. */
    int fd;
    uint16_t port;
    if (ppi_listen(place->has_ip ? &place->ip : NULL, place->range, &fd, &port) != PP_OK)
        return place->has_port && errno == EADDRINUSE
                   ? ppi_fail(PP_ERR_PROVIDER, "port %u is in use on this host", place->range.first)
                   : PP_ERR_PROVIDER;
    char *address = NULL;
    pp_status status =
        ppi_service_rails_offer(service, place->has_ip && ppi_ip_is_loopback(place->ip));
    if (status == PP_OK)
        status = describe(place, port, &address);
    if (status != PP_OK) {
        ppi_discard(fd);
        return status;
    }
    const struct ppi_listener_config config = {.credentials = &service->credentials,
                                               .handler = ppi_session_answer,
                                               .user = service,
                                               .backlog = PPI_SERVICE_BACKLOG,
                                               .reports_no_files = true,
                                               .is_service = true};
    ppi_listener_open(&service->listener, fd, &config);
    service->address = address;
    eventfd_write(service->wake_fd, 1);
    return PP_OK;
}

static pp_status require_open_for_peers(const pp_port *port, const char *caller)
{
    const pp_status status = ppi_require_phase(port, PPI_RUNNING, caller);
    if (status == PP_OK && port->job->is_in_close)
        return ppi_fail(PP_ERR_STATE, "%s: the port is closing", caller);
    return status;
}

pp_status pp_listen(pp_port *port, const char *where, pp_connect_handler on_connect, void *user)
{
    pp_status status = require_open_for_peers(port, "pp_listen");
    if (status == PP_OK)
        status = ppi_require_no_callback("pp_listen");
    if (status != PP_OK)
        return status;
    struct place place = {.range = port->job->settings.port_range};
    if (where && (status = read_place(where, &place)) != PP_OK)
        return status;
    struct ppi_service *service;
    status = ppi_service_get(port->job, &service);
    if (status == PP_OK) {
        pthread_mutex_lock(&service->lock);
        status = listen_at(service, &place);
        if (status == PP_OK) {
            service->on_connect = on_connect;
            service->user = user;
        }
        pthread_mutex_unlock(&service->lock);
    }
    return status == PP_OK ? PP_OK : ppi_fail(status, "pp_listen: %s", pp_last_error());
}

const char *pp_address(const pp_port *port)
{
    const struct ppi_service *service = port ? port->job->service : NULL;
    const char *address = service ? service->address : NULL;
    if (!address)
        ppi_set_error("pp_address: the port is not listening; call pp_listen first");
    return address;
}

pp_status pp_connect(pp_port *port, const char *address, int timeout_ms, int *peer, pp_done done)
{
    pp_status status = require_open_for_peers(port, "pp_connect");
    if (status != PP_OK)
        return status;
    if (!address || !peer || timeout_ms < -1)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_connect needs an address, a timeout of -1 or more, and "
                        "a place for the peer's number");
    if (!ppi_host_list_is_valid(address))
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_connect: '%.300s' is neither from pp_address nor host:port, such as "
                        "node1:5000 or [fd00::1]:5000",
                        address);
    struct ppi_service *service;
    status = ppi_service_get(port->job, &service);
    if (status != PP_OK)
        return ppi_fail(status, "pp_connect: %s", pp_last_error());
    struct ppi_connect_call *call = calloc(1, sizeof *call + strlen(address) + 1);
    if (!call)
        return ppi_out_of_memory("a connection");
    call->lane = port;
    call->deadline =
        timeout_ms < 0 ? PPI_NEVER : ppi_deadline_in((uint64_t)timeout_ms * PPI_MILLISECOND);
    call->timeout_ms = timeout_ms;
    call->peer = peer;
    call->done = done;
    memcpy(call->address, address, strlen(address) + 1);
    pthread_mutex_lock(&service->queue_lock);
    ppi_list_append(&service->calls, &call->node);
    pthread_mutex_unlock(&service->queue_lock);
    eventfd_write(service->wake_fd, 1);
    return PP_OK;
}
