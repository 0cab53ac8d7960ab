/* Reads the ranks' datagrams, and drops those of other users. */
#include "notice.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void parse(char *text, struct notice *notice)
{
    static const char *const words[NOTICE_KINDS] = {
        [NOTICE_LOSS] = "lost",       [NOTICE_OPENED] = "opened",   [NOTICE_STATE] = "state",
        [NOTICE_RUNNING] = "running", [NOTICE_WAITS] = "waits",     [NOTICE_STARTED] = "started",
        [NOTICE_CLOSED] = "closed",   [NOTICE_ABORTED] = "aborted",
    };
    char *end;
    notice->code = (int)(strtol(text, &end, 10) & 0xff);
    if (end != text && *end == '\0') {
        notice->kind = NOTICE_ABORT;
        return;
    }
    const char *word = strsep(&text, " "), *own = strsep(&text, " ");
    uint64_t rank;
    if (!own || !ppi_parse_count(own, &rank) || rank >= PPI_MAX_RANKS)
        return;
    notice->rank = (uint32_t)rank;
    notice->text = text ? text : "";
    for (enum notice_kind kind = NOTICE_LOSS; kind < NOTICE_KINDS; kind++)
        if (strcmp(word, words[kind]) == 0)
            notice->kind = kind;
}

bool notice_receive(const struct site *site, struct notice *notice)
{
    struct iovec part = {notice->datagram, sizeof notice->datagram - 1};
    /* With room for the credentials alone, descriptors that a sender attaches are dropped. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct sockaddr_un from;
    struct msghdr message = {.msg_name = &from,
                             .msg_namelen = sizeof from,
                             .msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    const ssize_t size = recvmsg(site->notice_socket, &message, 0);
    if (size < 0)
        return false;
    notice->datagram[size] = '\0';
    notice->kind = NOTICE_JUNK;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_CREDENTIALS)
        return true;
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(header), sizeof sender);
    notice->sender = sender.pid;
    /* Anyone on the host can send to an abstract socket. Root could kill the ranks anyway. */
    if (sender.uid != getuid() && sender.uid != 0)
        return true;
    if (site->failure && strcmp(notice->datagram, "failure?") == 0)
        sendto(site->notice_socket, site->failure, strlen(site->failure), MSG_NOSIGNAL,
               (const struct sockaddr *)&from, message.msg_namelen);
    parse(notice->datagram, notice);
    return true;
}
