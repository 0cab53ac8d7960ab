/* Reserves rank 0's port, and lists the addresses at which the other ranks can try it. */
#include "tools/pprun/daemon/root_port.h"

#include <unistd.h>

#include "system/evidence.h"
#include "system/net/socket.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/system.h"

static void append_address(struct buffer *list, struct ppi_ip ip, uint16_t port)
{
    const union ppi_endpoint endpoint = ppi_endpoint_make(ip, port);
    if (list->size > 0)
        buffer_append_text(list, ",");
    buffer_append_text(list, ppi_endpoint_text(&endpoint).text);
}

/* PP_ROOT has every address of this host and no name, because only the other ranks can find out
 * which address leads here. */
char *root_port_reserve(bool loopback_only, struct ppi_port_range range, int *reservation)
{
    struct ppi_interfaces interfaces = {0};
    if (!loopback_only && ppi_interfaces_list(&interfaces, ppi_thread_error()) != PP_OK)
        return NULL;
    if (interfaces.count == 0 && interfaces.has_link_local) {
        ppi_set_error("rank 0's host has only link-local addresses; " PPI_LINK_LOCAL_ADVICE);
        ppi_interfaces_free(&interfaces);
        return NULL;
    }
    ppi_sort_by_evidence(&interfaces, NULL);
    const struct ppi_ip loopback = ppi_ip_loopback();
    uint16_t port;
    char *root = NULL;
    if (ppi_reserve_port(interfaces.count ? NULL : &loopback, range, reservation, &port) == PP_OK) {
        struct buffer list = {0};
        for (size_t i = 0; i < interfaces.count; i++)
            append_address(&list, interfaces.list[i].ip, port);
        if (interfaces.count == 0)
            append_address(&list, loopback, port);
        root = buffer_text(&list);
        buffer_free(&list);
    }
    ppi_interfaces_free(&interfaces);
    return root;
}

/* Rank 0 binds the port beside the reservation through SO_REUSEPORT, which Linux allows only
 * between sockets that have the same owner. A daemon that may not change its socket's owner
 * sets SO_REUSEADDR instead, which lets any user bind the port. Closing the reservation would not
 * free the port, because a rank holds a copy of the socket between its fork and its exec. */
void root_port_hand_over(int reservation, uid_t user)
{
    if (reservation >= 0 && fchown(reservation, user, (gid_t)-1) != 0)
        setsockopt(reservation, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
}
