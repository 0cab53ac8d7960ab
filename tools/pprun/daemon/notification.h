/* What the library in a rank sends to the socket PP_LAUNCH_SOCKET, a datagram at a time.
 * bootstrap/launchers/pprun.h has the other side.
 *
 *   CODE               it has called pp_abort
 *   lost RANK PEER     it has lost a peer
 *   started RANK       it has started a port
 *   closed RANK        it has closed one of those, or the start has failed after all
 *   aborted RANK       it exits because some rank has called pp_abort
 *   failure?           is answered with the job's first failure, once there is one
 *
 * These come only if PP_LAUNCH_DEADLINE gives the time of --timeout, in nanoseconds of
 * CLOCK_MONOTONIC. A TEXT goes on from the rank's name.
 *
 *   opened RANK        it has a port
 *   state RANK TEXT    is true until it says otherwise
 *   running RANK       from the deadline on, each lane that makes progress will send:
 *   waits RANK TEXT    in one or more lines */
#ifndef PPRUN_NOTIFICATION_H
#define PPRUN_NOTIFICATION_H

#include "tools/pprun/daemon/host_setup.h"

enum notification_kind {
    NOTIFY_NONE,
    NOTIFY_ABORT,
    NOTIFY_LOSS,
    NOTIFY_STARTED,
    NOTIFY_CLOSED,
    NOTIFY_ABORTED,
    NOTIFY_OPENED,
    NOTIFY_STATE,
    NOTIFY_RUNNING,
    NOTIFY_WAITS,
    NOTIFY_KINDS
};

struct notification {
    enum notification_kind kind;
    pid_t sender;
    int code;         /* Of an abort. */
    uint32_t rank;    /* Of the others. */
    const char *text; /* What follows the rank, within `datagram`. */
    char datagram[16 << 10];
};

/* False when none is waiting. Itself answers `failure?`. */
bool notification_receive(const struct host_setup *setup, struct notification *notification);

#endif
