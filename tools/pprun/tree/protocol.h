/* The protocol between pprun's processes. Start reading pprun here.
 *
 * The processes form a tree. Its root is the front end (frontend/), which is the process that the
 * user started. Every host of the job has one daemon (daemon/), which starts that host's ranks.
 * Each edge of the tree (tree/) is the stdin and stdout of a remote shell, so pprun listens on no
 * port and needs no authentication of its own. A daemon first prints GREETING. After that, both
 * directions carry only messages.
 *
 *   front end            daemon
 *       <------- GREETING        Whatever a login script printed before it is skipped.
 *       JOB ------------>        The daemon starts its subtree, and checks that its ranks can run.
 *       <---------- READY
 *       START ---------->        Sent once every host is ready, so all ranks start or none does.
 *       <- OUTPUT, failures
 *       <----------- DONE        No process of the job is left in the daemon's subtree.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/units.h"

/* The option with which pprun starts itself as a daemon. It is not for users. */
#define DAEMON_OPTION "--daemon"

/* Raise the number in any release that changes this file or job_encode. */
#define GREETING_START "\npprun daemon, protocol "
#define GREETING GREETING_START "4\n"
/* A daemon prints this on stderr, to mark where the login's output ends there. The greeting cannot
 * serve, because stdout and stderr may arrive in either order. */
#define END_OF_LOGIN "\npprun daemon starts\n"

enum message_type {
    /* These messages cross one edge. */
    HEARTBEAT,
    JOB,    /* data: see job_encode. */
    CREDIT, /* value: how many bytes of OUTPUT the receiver has passed on. */
    DONE,

    /* These go from the front end down to the daemons. */
    START,  /* data: PP_ROOT. */
    INPUT,  /* Answers an INPUT_WANTED. data: bytes for rank 0's stdin, or none at its end. */
    SIGNAL, /* value: a signal for every rank. */
    END,    /* value: a signal for every rank, which SIGKILL follows after GRACE_PERIOD. */
    FIRST_FAILURE,  /* With --keep-going. data: an error message for the ranks in pp_start. */
    TIME_LEFT,      /* Precedes START. data: the nanoseconds until --timeout, in decimal. */
    REPORT_REQUEST, /* --timeout has expired. Report what each rank is doing, in REPORT_TIME. */

    /* These go up to the front end. */
    READY,  /* data: PP_ROOT from rank 0's host, and nothing from the other hosts. */
    OUTPUT, /* rank: the writer. value: STDOUT_FILENO or STDERR_FILENO. data: the bytes. */
    INPUT_WANTED,
    DIAGNOSTIC, /* data: a line for pprun's stderr. */
    /* Each host sends this once: after the diagnostics that answer a REPORT_REQUEST, or when its
     * ranks have all ended. In the second case, data is the line that stands for its report. */
    REPORT_DONE,

    /* These failures go up too. value: an exit status for pprun. data: an error message. */
    RANK_FAILED,
    RANK_KILLED,
    ABORTED,
    HOST_FAILED,
    /* The rank had lost a peer before it failed or aborted, so that loss is the likely cause. */
    SECONDARY_FAILURE,
    SECONDARY_ABORT,

    MESSAGE_TYPES
};

/* On the wire, the type, rank, value and size take 32 little-endian bits each. The data follows. */
struct message {
    enum message_type type;
    uint32_t rank, value;
    const char *data;
    size_t size;
};

/* A callback that takes the messages which a module produces or forwards. */
struct sink {
    void (*deliver)(void *context, const struct message *message);
    void *context;
};

enum {
    MESSAGE_HEADER_SIZE = 16,
    MAX_MESSAGE_SIZE = 64 << 20,
    /* How many bytes of OUTPUT may await CREDIT. Beyond that a daemon stops reading its ranks'
     * output. A slow reader of pprun's stdout therefore never fills an edge, and failures and
     * heartbeats always get through. */
    OUTPUT_WINDOW = 256 << 10,
    /* How many remote shells one process starts, and how many may be logging in at once. With
     * --keep-going the front end starts every remote shell, so that no host depends on another. */
    FAN_OUT = 32,
};

#define HEARTBEAT_INTERVAL PPI_SECOND
#define REPORT_TIME (500 * PPI_MILLISECOND)
/* How long a process may take to exit, or to finish writing, before it is killed. */
#define GRACE_PERIOD (2 * PPI_SECOND)

/* pprun's own exit statuses, which are those of the shell and of timeout(1). */
enum {
    EXIT_USAGE = 2,
    EXIT_TIMEOUT = 124,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};
