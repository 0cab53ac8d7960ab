/* Reads the ranks' datagrams, and drops those of other users. */
#include "tools/pprun/daemon/notification.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void parse(char *text, struct notification *notification)
{
    static const char *const words[NOTIFY_KINDS] = {
        [NOTIFY_LOSS] = "lost",       [NOTIFY_OPENED] = "opened",   [NOTIFY_STATE] = "state",
        [NOTIFY_RUNNING] = "running", [NOTIFY_WAITS] = "waits",     [NOTIFY_STARTED] = "started",
        [NOTIFY_CLOSED] = "closed",   [NOTIFY_ABORTED] = "aborted",
    };
    char *end;
    notification->code = (int)(strtol(text, &end, 10) & 0xff);
    if (end != text && *end == '\0') {
        notification->kind = NOTIFY_ABORT;
        return;
    }
    const char *word = strsep(&text, " "), *own = strsep(&text, " ");
    uint64_t rank;
    if (!own || !ppi_parse_count(own, &rank) || rank >= PPI_MAX_RANKS)
        return;
    notification->rank = (uint32_t)rank;
    notification->text = text ? text : "";
    for (enum notification_kind kind = NOTIFY_LOSS; kind < NOTIFY_KINDS; kind++)
        if (strcmp(word, words[kind]) == 0)
            notification->kind = kind;
}

bool notification_receive(const struct host_setup *setup, struct notification *notification)
{
    struct iovec part = {notification->datagram, sizeof notification->datagram - 1};
    /* With room for the credentials alone, descriptors that a sender attaches are dropped. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct sockaddr_un from;
    struct msghdr message = {.msg_name = &from,
                             .msg_namelen = sizeof from,
                             .msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    const ssize_t size = recvmsg(setup->notify_socket, &message, 0);
    if (size < 0)
        return false;
    notification->datagram[size] = '\0';
    notification->kind = NOTIFY_NONE;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_CREDENTIALS)
        return true;
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(header), sizeof sender);
    notification->sender = sender.pid;
    /* Anyone on the host can send to an abstract socket. Root could kill the ranks anyway. */
    if (sender.uid != getuid() && sender.uid != 0)
        return true;
    if (setup->failure && strcmp(notification->datagram, "failure?") == 0)
        sendto(setup->notify_socket, setup->failure, strlen(setup->failure), MSG_NOSIGNAL,
               (const struct sockaddr *)&from, message.msg_namelen);
    parse(notification->datagram, notification);
    return true;
}
