/* The control sockets of a rail: listens for them, and receives their notes. */
#include <errno.h>
#include <sys/epoll.h>

#include "providers/ofi/rdm/rdm.h"
#include "system/net/socket.h"

enum { MOST_EVENTS = 64 };

pp_status ppi_rdm_listen(struct ppi_rdm_rail *rail)
{
    struct ppi_tcp_address *address = &rail->address.listener;
    const struct ppi_device *device = rail->rail.device;
    const struct ppi_ip loopback = ppi_ip_loopback();
    const struct ppi_ip *bound = rail->interfaces.count > 0 ? NULL : &loopback;
    /* On a device with an IP address, a link's socket takes the same path as its messages. So a
     * link depends on one NIC only, and the rails of a lane can share the ports of a narrow range.
     */
    if (!bound && device && device->address_count > 0) {
        bound = &device->addresses[0].ip;
        address->ips[address->count++] = *bound;
    }
    for (; !bound && address->count < ppi_min(rail->interfaces.count, PPI_TCP_MOST_IPS);
         address->count++)
        address->ips[address->count] = rail->interfaces.list[address->count].ip;
    rail->rail.address_size = ppi_rdm_address_size(&rail->address);
    int fd;
    if (ppi_listen(bound, rail->settings->port_range, &fd, &address->port) != PP_OK)
        return ppi_fail(PP_ERR_PROVIDER, "%s cannot listen: %s", rail->provider, pp_last_error());
    const struct ppi_listener_config config = {.handler = ppi_rdm_take_request,
                                               .user = rail,
                                               .backlog = PPI_RAIL_BACKLOG,
                                               .epoll = {rail->rail.fd, &rail->listener},
                                               .reports_no_files = true};
    const int error = ppi_listener_open(&rail->listener, fd, &config);
    if (error)
        return ppi_fail(PP_ERR_PROVIDER, "cannot watch a socket: %s", ppi_errno_text(error).text);
    return PP_OK;
}

static void read_notes(struct ppi_rdm_link *link)
{
    struct ppi_message note;
    enum ppi_read_result result;
    while ((result = ppi_channel_read_into(&link->control, &link->note_body, sizeof link->note_body,
                                           &note)) == PPI_READ_MESSAGE)
        ppi_rdm_take_note(link, note.type, link->note_body);
    if (result == PPI_READ_END)
        ppi_rdm_fail_socket(link, errno);
}

void ppi_rdm_serve_sockets(struct ppi_rdm_rail *rail)
{
    struct epoll_event events[MOST_EVENTS];
    const int count = epoll_wait(rail->rail.fd, events, MOST_EVENTS, 0);
    bool must_serve_listener = ppi_backlog_victim(&rail->listener.backlog, false);
    for (int i = 0; i < count; i++) {
        /* The tag is a link, the listener, or NULL if the descriptor only wakes a sleeper. */
        struct ppi_rdm_link *link = events[i].data.ptr;
        if (events[i].data.ptr == &rail->listener)
            must_serve_listener = true;
        else if (link && link->connector)
            ppi_rdm_advance_connector(link);
        else if (link && link->control.fd >= 0)
            read_notes(link);
    }
    if (must_serve_listener)
        ppi_listener_serve(&rail->listener);
}
