/* What pprun and its daemons say to each other.
 *
 * They form a tree, with pprun itself, the head, at the top and one daemon on each host. Each edge
 * is a remote shell's stdin and stdout, so pprun opens no port and needs no authentication of its
 * own. A daemon prints GREETING; all that follows, both ways, is messages.
 *
 *   head                      daemon
 *        <------- GREETING           what a login script printed before it is skipped
 *        JOB ------------>           starts the daemons below it, and checks that ranks can start
 *        <---------- READY
 *        START ---------->           once every host is ready, so that all ranks start or none does
 *        <-- OUTPUT, news
 *        <----------- DONE           nothing of the job is left on this host, or below it
 */
#ifndef PPRUN_PROTOCOL_H
#define PPRUN_PROTOCOL_H

#include <stddef.h>
#include <stdint.h>

#include "base/units.h"

/* Raise the number with any change to this file or to job_encode. */
#define GREETING_START "\npprun daemon, protocol "
#define GREETING GREETING_START "4\n"
/* On stderr, just before the greeting: the two streams may arrive in either order. */
#define END_OF_LOGIN "\npprun daemon starts\n"

enum message_type {
    /* Between neighbours. */
    HEARTBEAT,
    JOB,    /* data: see job_encode. */
    CREDIT, /* value: bytes of OUTPUT that were passed on. */
    DONE,

    /* From the head. */
    START,  /* data: PP_ROOT. */
    INPUT,  /* data: for rank 0's stdin; none at its end. One for each INPUT_WANTED. */
    SIGNAL, /* value: a signal for every rank. */
    END,    /* value: the same, with SIGKILL to follow after GRACE. */
    /* If the job keeps going. data: its first failure, for ranks in pp_start. */
    FIRST_FAILURE,
    TIME_LEFT,      /* Before START. data: nanoseconds until --timeout, in decimal. */
    REPORT_REQUEST, /* That time has come: say what each rank is doing, within ROLL_CALL_TIME. */

    /* To the head. */
    READY,  /* data: PP_ROOT, from rank 0's host. */
    OUTPUT, /* rank; value: STDOUT_FILENO or STDERR_FILENO; data. */
    INPUT_WANTED,
    DIAGNOSTIC, /* data: a sentence for the user. */
    /* Once from each host: after its notes for a ROLL_CALL, or when its ranks are done.
     * data: then, a sentence in place of those notes. */
    REPORT_DONE,

    /* Bad news for the head. value: an exit status for pprun; data: a sentence. */
    RANK_FAILED,
    RANK_KILLED,
    ABORTED,
    HOST_FAILED,
    /* From a victim: a rank that had lost a peer, and so probably failed because of that. */
    SECONDARY_FAILURE,
    SECONDARY_ABORT,

    MESSAGE_TYPES
};

/* On the wire: type, rank, value and size, each in 32 little-endian bits, and then the data. */
struct message {
    enum message_type type;
    uint32_t rank, value;
    const char *data;
    size_t size;
};

/* Where a part sends the messages that it makes or passes on. */
struct sink {
    void (*deliver)(void *context, const struct message *message);
    void *context;
};

enum {
    MESSAGE_HEADER_SIZE = 16,
    MAX_MESSAGE_SIZE = 64 << 20,
    /* OUTPUT that may await CREDIT. Beyond it a daemon lets its ranks block. So a slow reader of
     * pprun's output never clogs an edge, and news and heartbeats always get through. */
    OUTPUT_WINDOW = 256 << 10,
    /* How many remote shells one process starts, and how many may be logging in at once. With
     * --keep-going the head starts every host's, so that no host depends on another. */
    FAN_OUT = 32,
};

#define HEARTBEAT_INTERVAL PPI_SECOND
#define REPORT_TIME (500 * PPI_MILLISECOND)
#define GRACE_PERIOD (2 * PPI_SECOND)

/* pprun's own exit statuses, which are those of the shell and of timeout(1). */
enum {
    EXIT_USAGE = 2,
    EXIT_TIMEOUT = 124,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

#endif
