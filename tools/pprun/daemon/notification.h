/* The datagram socket, named by PP_LAUNCH_SOCKET, on which the library in a rank notifies its
 * daemon. bootstrap/launchers/pprun.h has the library's side. Each datagram is one of these texts:
 *
 *   CODE               The rank has called pp_abort with that code.
 *   lost RANK PEER     The rank has lost a peer.
 *   started RANK       The rank has started a port.
 *   closed RANK        The rank has closed a started port, or the start has failed after all.
 *   aborted RANK       The rank exits because some rank has called pp_abort.
 *   failure?           The daemon replies with the job's first failure, if there has been one.
 *   port?              The daemon makes the port of PP_ROOT available to the sender's user, and
 *                      then replies.
 *
 * The next ones are sent only if PP_LAUNCH_DEADLINE gives the time of --timeout, in nanoseconds of
 * CLOCK_MONOTONIC. A TEXT is the rest of a sentence that begins "rank N on HOST".
 *
 *   opened RANK        The rank has opened a port.
 *   state RANK TEXT    TEXT holds until the rank's next notification.
 *   running RANK       From the deadline on, each lane that makes progress will send `waits`.
 *   waits RANK TEXT    What a lane is waiting for, in one or more lines.
 *
 * Any process of the host can send to the socket. The daemon accepts its own user and root. It
 * accepts another user, such as a rank that has dropped root, only if the datagram begins with the
 * value of PP_LAUNCH_KEY and a space. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct notify_socket {
    int fd;
    char *name, *key;
};

enum notification_kind {
    NOTIFY_NONE, /* The datagram was malformed, or its sender was not accepted. */
    NOTIFY_ABORT,
    NOTIFY_FAILURE_QUERY,
    NOTIFY_PORT_REQUEST,
    /* The kinds from here on name a rank. */
    NOTIFY_LOSS,
    NOTIFY_STARTED,
    NOTIFY_CLOSED,
    NOTIFY_ABORTED,
    /* The kinds from here on are for the timeout report. */
    NOTIFY_OPENED,
    NOTIFY_STATE,
    NOTIFY_RUNNING,
    NOTIFY_WAITS,
    NOTIFY_KINDS
};

struct notification {
    enum notification_kind kind;
    struct ucred sender;
    struct sockaddr_un reply_address;
    socklen_t reply_address_size;
    int code; /* The code of NOTIFY_ABORT. */
    uint32_t rank;
    const char *text; /* What follows the rank. It points into `datagram`. */
    char datagram[16 << 10];
};

/* A failure sets pp_last_error. Close the socket even after a failure. */
bool notify_socket_open(struct notify_socket *notify);
void notify_socket_close(struct notify_socket *notify);

/* Returns false when no datagram is waiting. */
bool notification_receive(const struct notify_socket *notify, struct notification *notification);
void notification_reply(const struct notify_socket *notify, const struct notification *request,
                        const char *text);
