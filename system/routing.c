/* Looks up routes in the kernel, through netlink. */
#include "system/routing.h"

#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

#include "system/netlink.h"

struct message {
    struct nlmsghdr header;
    struct rtmsg route;
    uint8_t attributes[1024];
};

/* Appends the address as an attribute, and returns its length in bits. */
static uint8_t add_address(struct message *message, unsigned short type, struct ppi_ip ip)
{
    const size_t size = ppi_ip_is_v4(ip) ? sizeof(struct in_addr) : sizeof ip.bytes;
    struct rtattr *attribute = (struct rtattr *)((char *)message + message->header.nlmsg_len);
    *attribute = (struct rtattr){(unsigned short)RTA_LENGTH(size), type};
    memcpy(RTA_DATA(attribute), ip.bytes + sizeof ip.bytes - size, size);
    message->header.nlmsg_len += attribute->rta_len;
    return (uint8_t)(8 * size);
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

    const size_t size = ppi_netlink_request(NETLINK_ROUTE, &message.header, sizeof message);
    unsigned index = 0;
    if (message.header.nlmsg_type == RTM_NEWROUTE)
        ppi_netlink_find(&message, size, offsetof(struct message, attributes), RTA_OIF, &index,
                         sizeof index);
    return index;
}
