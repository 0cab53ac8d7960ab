/* The notifications that ranks send to their pprun daemon, and the timeout report that the daemon
 * makes of them. Each datagram ends at a zero byte. Counts the lines of the report. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tests/wrap.h"
#include "tools/pprun/daemon/timeout_report.h"

static struct input datagrams;

WRAP(recvmsg);

ssize_t wrapped_recvmsg(int fd, struct msghdr *message, int flags)
{
    (void)fd, (void)flags;
    if (datagrams.left == 0)
        return -1;
    struct input datagram =
        take_part(&datagrams, strnlen((const char *)datagrams.at, datagrams.left));
    take_byte(&datagrams);
    const struct input kept = take_part(&datagram, message->msg_iov->iov_len);
    memcpy(message->msg_iov->iov_base, kept.at, kept.left);

    const struct ucred sender = {.pid = getpid(), .uid = getuid()};
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof sender), SOL_SOCKET, SCM_CREDENTIALS};
    memcpy(CMSG_DATA(header), &sender, sizeof sender);
    return (ssize_t)kept.left;
}

struct tally {
    int lines, ends;
};

static void count(void *context, const struct message *message)
{
    struct tally *tally = context;
    require(tally->ends == 0 && (message->type == DIAGNOSTIC || message->type == REPORT_DONE));
    require(message->size <= MAX_MESSAGE_SIZE);
    require(message->type != DIAGNOSTIC || !memchr(message->data, '\n', message->size));
    tally->lines += message->type == DIAGNOSTIC;
    tally->ends += message->type == REPORT_DONE;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    const struct host host = {"a", .first_rank = 2, .ranks = 3};
    struct tally tally = {0};
    struct timeout_report report;
    timeout_report_init(&report, &host, (struct sink){count, &tally});
    for (uint32_t i = 0; i < host.ranks; i++)
        timeout_report_set_process(&report, i, getpid());

    datagrams = (struct input){data, size};
    const struct notify_socket notify = {.key = "key"};
    for (struct notification notification; notification_receive(&notify, &notification);) {
        require(notification.kind != NOTIFY_ABORT ||
                (notification.code >= 0 && notification.code <= UINT8_MAX));
        if (notification.kind >= NOTIFY_OPENED)
            timeout_report_update(&report, &notification);
    }
    /* Long past, so that no silent rank is waited for. */
    report.latest = 1;
    timeout_report_advance(&report, false);
    require(tally.ends == 1);
    timeout_report_free(&report);
    return tally.lines;
}

#define PUT_DATAGRAMS(text) put(text, sizeof(text))

void fuzz_seeds(void)
{
    PUT_DATAGRAMS("opened 2 \0"
                  "state 3 waits in pp_start for rank 0\0"
                  "running 4 ");
    seed("starting", 3);
    PUT_DATAGRAMS("key running 2 \0"
                  "waits 2 waits in pp_send for rank 3 on lane 0\n  from rank 3 it needs a link\0"
                  "waits 2 waits in pp_wait on lane 1\0"
                  "waits 3 polls with pp_progress\0"
                  "waits 4 polls with pp_progress");
    seed("running", 4);
    /* No rank of this host has said what it does, so all three share a line. */
    PUT_DATAGRAMS("-7\0"
                  "lost 2 0\0"
                  "failure?\0"
                  "state 1 has closed its port\0"
                  "state 5 has closed its port");
    seed("others", 1);
}
