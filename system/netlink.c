/* Sends netlink requests. Each request has its own socket, so that any thread may send one and no
 * socket stays open. */
#include "system/netlink.h"

#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "system/stdio_descriptors.h"

size_t ppi_netlink_request(int protocol, struct nlmsghdr *message, size_t room)
{
    int fd = PPI_ABOVE_STDIO(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
    if (fd < 0)
        return 0;
    /* The kernel has already answered when the send returns. */
    ssize_t size = send(fd, message, message->nlmsg_len, 0);
    if (size > 0)
        size = recv(fd, message, room, 0);
    close(fd);
    return size > 0 ? (size_t)size : 0;
}

bool ppi_netlink_find(const void *answer, size_t size, size_t start, unsigned short type, void *to,
                      size_t wanted)
{
    struct rtattr attribute;
    for (size_t at = start; at + RTA_LENGTH(wanted) <= size; at += RTA_ALIGN(attribute.rta_len)) {
        memcpy(&attribute, (const char *)answer + at, sizeof attribute);
        if (attribute.rta_type == type && attribute.rta_len >= RTA_LENGTH(wanted)) {
            memcpy(to, (const char *)answer + at + RTA_LENGTH(0), wanted);
            return true;
        }
        if (attribute.rta_len == 0)
            break;
    }
    return false;
}
