/* Receives the ranks' datagrams, checks who sent them, and parses them. */
#include "tools/pprun/daemon/notification.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings/settings.h"
#include "system/net/socket.h"
#include "tools/pprun/util/system.h"

/* The socket is abstract, so that a killed daemon leaves no file behind. */
bool notify_socket_open(struct notify_socket *notify)
{
    char *suffix = random_text(16);
    notify->name = text_format("pprun-%s", suffix);
    free(suffix);
    notify->key = random_text(16);
    struct sockaddr_un address;
    const socklen_t size = ppi_abstract_address(notify->name, &address);
    notify->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (notify->fd < 0 ||
        setsockopt(notify->fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        bind(notify->fd, (struct sockaddr *)&address, size) != 0)
        return fail("cannot open a socket for the ranks' notifications: %s", strerror(errno));
    return true;
}

void notify_socket_close(struct notify_socket *notify)
{
    close_fd(&notify->fd);
    free(notify->name);
    free(notify->key);
}

static enum notification_kind kind_of(const char *word)
{
    static const char *const words[NOTIFY_KINDS] = {
        [NOTIFY_FAILURE_QUERY] = "failure?",
        [NOTIFY_PORT_REQUEST] = "port?",
        [NOTIFY_LOSS] = "lost",
        [NOTIFY_STARTED] = "started",
        [NOTIFY_CLOSED] = "closed",
        [NOTIFY_ABORTED] = "aborted",
        [NOTIFY_OPENED] = "opened",
        [NOTIFY_STATE] = "state",
        [NOTIFY_RUNNING] = "running",
        [NOTIFY_WAITS] = "waits",
    };
    for (enum notification_kind kind = NOTIFY_FAILURE_QUERY; kind < NOTIFY_KINDS; kind++)
        if (strcmp(word, words[kind]) == 0)
            return kind;
    return NOTIFY_NONE;
}

static enum notification_kind parse(char *text, struct notification *notification)
{
    char *end;
    notification->code = (int)(strtol(text, &end, 10) & 0xff);
    if (end != text && *end == '\0')
        return NOTIFY_ABORT;
    const enum notification_kind kind = kind_of(strsep(&text, " "));
    if (kind < NOTIFY_LOSS)
        return kind;
    const char *rank_text = strsep(&text, " ");
    uint64_t rank;
    if (!rank_text || !ppi_parse_count(rank_text, &rank) || rank >= PPI_MAX_RANKS)
        return NOTIFY_NONE;
    notification->rank = (uint32_t)rank;
    notification->text = text ? text : "";
    return kind;
}

/* Returns the text after the key, or NULL if the sender is not accepted. */
static char *authenticate(const struct notify_socket *notify, struct notification *notification)
{
    char *text = notification->datagram;
    const size_t length = strlen(notify->key);
    if (starts_with(text, notify->key) && text[length] == ' ')
        return text + length + 1;
    /* Root needs no key, because it could kill the ranks anyway. */
    return notification->sender.uid == getuid() || notification->sender.uid == 0 ? text : NULL;
}

bool notification_receive(const struct notify_socket *notify, struct notification *notification)
{
    struct iovec part = {notification->datagram, sizeof notification->datagram - 1};
    /* There is room only for the credentials, so the kernel drops any attached descriptors. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_name = &notification->reply_address,
                             .msg_namelen = sizeof notification->reply_address,
                             .msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    const ssize_t size = recvmsg(notify->fd, &message, 0);
    if (size < 0)
        return false;
    notification->datagram[size] = '\0';
    notification->reply_address_size = message.msg_namelen;
    notification->kind = NOTIFY_NONE;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_CREDENTIALS)
        return true;
    memcpy(&notification->sender, CMSG_DATA(header), sizeof notification->sender);
    char *text = authenticate(notify, notification);
    if (text)
        notification->kind = parse(text, notification);
    return true;
}

void notification_reply(const struct notify_socket *notify, const struct notification *request,
                        const char *text)
{
    sendto(notify->fd, text, strlen(text), MSG_NOSIGNAL,
           (const struct sockaddr *)&request->reply_address, request->reply_address_size);
}
