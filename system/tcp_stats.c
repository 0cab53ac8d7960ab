/* Asks sock_diag about a connection, by its two addresses, because libfabric hides its sockets. */
#include "system/tcp_stats.h"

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

bool ppi_tcp_stats_read(const union ppi_endpoint *ours, const union ppi_endpoint *theirs,
                        struct ppi_tcp_stats *stats)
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

    /* Linux has reported the peer's window since 5.4. The lookup may also find the listener. */
    struct tcp_info info;
    const size_t known = offsetof(struct tcp_info, tcpi_snd_wnd) + sizeof info.tcpi_snd_wnd;
    if (size == 0 || message.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
        !ppi_netlink_find(&message, size, offsetof(union message, attributes), INET_DIAG_INFO,
                          &info, known) ||
        message.answer.id.idiag_dport == 0)
        return false;
    /* A probe of a full window is acknowledged too, so a second probe means that one was lost. */
    const bool is_receiver_full =
        info.tcpi_unacked == 0 && info.tcpi_snd_wnd < info.tcpi_snd_mss && info.tcpi_probes < 2;
    /* On a slow path, the acknowledgements for bytes in flight queue behind the peer's data, so
     * received bytes count as progress. They do not count once our bytes have timed out, or cannot
     * leave this host at all, because a path may drop packets in one direction only. */
    const bool is_in_flight = info.tcpi_unacked > 0 && info.tcpi_retransmits == 0;
    const uint64_t received = is_in_flight ? info.tcpi_bytes_received : 0;
    *stats =
        (struct ppi_tcp_stats){.bytes_acked = info.tcpi_bytes_acked,
                               .bytes_queued = message.answer.idiag_wqueue,
                               .progress = info.tcpi_bytes_acked + received,
                               .awaits_ack = message.answer.idiag_wqueue > 0 && !is_receiver_full};
    return true;
}
