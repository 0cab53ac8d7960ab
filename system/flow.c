/* libfabric keeps its sockets to itself, so this asks sock_diag, which finds one by its two ends.
 */
#include "system/flow.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <stddef.h>
#include <string.h>

#include "system/netlink.h"

union message {
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 request;
    };
    struct {
        struct nlmsghdr answer_header;
        struct inet_diag_msg answer;
        uint8_t attributes[1024];
    };
};

static void describe(const union ppi_endpoint *endpoint, __be32 address[4], __be16 *port)
{
    const struct ppi_ip ip = ppi_endpoint_ip(endpoint);
    const size_t size = endpoint->any.sa_family == AF_INET ? sizeof *address : sizeof ip.bytes;
    memcpy(address, ip.bytes + sizeof ip.bytes - size, size);
    *port = htons(ppi_endpoint_port(endpoint));
}

bool ppi_flow_read(const union ppi_endpoint *ours, const union ppi_endpoint *theirs,
                   struct ppi_flow *flow)
{
    union message message = {
        .header = {.nlmsg_len = NLMSG_LENGTH(sizeof message.request),
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST},
        .request = {.sdiag_family = (uint8_t)ours->any.sa_family,
                    .sdiag_protocol = IPPROTO_TCP,
                    .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                    .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct inet_diag_sockid *id = &message.request.id;
    describe(ours, id->idiag_src, &id->idiag_sport);
    describe(theirs, id->idiag_dst, &id->idiag_dport);
    const size_t size = ppi_netlink_request(NETLINK_SOCK_DIAG, &message.header, sizeof message);

    /* The window has been reported since Linux 5.4. The lookup may also find the listener. */
    struct tcp_info info;
    const size_t known = offsetof(struct tcp_info, tcpi_snd_wnd) + sizeof info.tcpi_snd_wnd;
    if (size == 0 || message.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
        !ppi_netlink_find(&message, size, offsetof(union message, attributes), INET_DIAG_INFO,
                          &info, known) ||
        message.answer.id.idiag_dport == 0)
        return false;
    const bool is_empty = message.answer.idiag_wqueue == 0;
    /* A probe of a full window is answered too, so a second means that the first was lost. */
    const bool is_held =
        info.tcpi_unacked == 0 && info.tcpi_snd_wnd < info.tcpi_snd_mss && info.tcpi_probes < 2;
    *flow = (struct ppi_flow){info.tcpi_bytes_acked + info.tcpi_bytes_received, is_empty,
                              !is_empty && !is_held};
    return true;
}
