/* Asks the kernel about routes, through netlink, and about sockets that libfabric keeps to itself.
 */
#include "system/routing.h"

#include <dirent.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct message {
    struct nlmsghdr header;
    struct rtmsg route;
    uint8_t attributes[1024];
};

/* Returns how many bits the address has. */
static uint8_t add_address(struct message *message, unsigned short type, struct ppi_ip ip)
{
    const size_t size = ppi_ip_is_v4(ip) ? sizeof(struct in_addr) : sizeof ip.bytes;
    struct rtattr *attribute = (struct rtattr *)((char *)message + message->header.nlmsg_len);
    *attribute = (struct rtattr){(unsigned short)RTA_LENGTH(size), type};
    memcpy(RTA_DATA(attribute), ip.bytes + sizeof ip.bytes - size, size);
    message->header.nlmsg_len += attribute->rta_len;
    return (uint8_t)(8 * size);
}

static unsigned interface_in(const struct message *answer, size_t size)
{
    if (answer->header.nlmsg_type != RTM_NEWROUTE)
        return 0;
    struct rtattr attribute;
    unsigned index;
    for (size_t at = offsetof(struct message, attributes); at + RTA_LENGTH(sizeof index) <= size;
         at += RTA_ALIGN(attribute.rta_len)) {
        memcpy(&attribute, (const char *)answer + at, sizeof attribute);
        memcpy(&index, (const char *)answer + at + RTA_LENGTH(0), sizeof index);
        if (attribute.rta_type == RTA_OIF)
            return index;
        if (attribute.rta_len == 0)
            break;
    }
    return 0;
}

unsigned ppi_interface_towards(struct ppi_ip destination, const struct ppi_ip *source)
{
    struct message message = {
        .header = {.nlmsg_len = offsetof(struct message, attributes),
                   .nlmsg_type = RTM_GETROUTE,
                   .nlmsg_flags = NLM_F_REQUEST},
        .route.rtm_family = ppi_ip_is_v4(destination) ? AF_INET : AF_INET6,
    };
    message.route.rtm_dst_len = add_address(&message, RTA_DST, destination);
    if (source)
        message.route.rtm_src_len = add_address(&message, RTA_SRC, *source);

    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    if (fd < 0)
        return 0;
    /* The kernel has answered by the time the send returns. */
    ssize_t size = send(fd, &message, message.header.nlmsg_len, 0);
    if (size > 0)
        size = recv(fd, &message, sizeof message, 0);
    close(fd);
    return size > 0 ? interface_in(&message, (size_t)size) : 0;
}

static bool has_peer(int fd, const union ppi_endpoint *endpoint)
{
    union ppi_endpoint peer = {0};
    return getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) == 0 &&
           peer.any.sa_family == endpoint->any.sa_family &&
           ppi_endpoint_port(&peer) == ppi_endpoint_port(endpoint) &&
           ppi_ip_equal(ppi_endpoint_ip(&peer), ppi_endpoint_ip(endpoint));
}

bool ppi_is_connected_to(const union ppi_endpoint *endpoint)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return true;
    bool is_connected = false;
    for (const struct dirent *entry; !is_connected && (entry = readdir(folder));)
        is_connected =
            entry->d_name[0] != '.' && has_peer((int)strtol(entry->d_name, NULL, 10), endpoint);
    closedir(folder);
    return is_connected;
}
