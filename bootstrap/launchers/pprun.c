/* The library's side of PP_LAUNCH_SOCKET. tools/pprun/daemon/notification.h has the other
 * side. */
#include "bootstrap/launchers/pprun.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/line.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/channel.h"
#include "system/net/socket.h"

#define INTERVAL (200 * PPI_MILLISECOND)
/* How long to wait for a busy daemon, where dropping the notification would cause a false warning.
 */
#define PORT_NOTICE_TIMEOUT (5 * PPI_SECOND)

/* The socket is connected, so that only the daemon can answer. Returns -1 if there is no daemon. */
static int open_socket(void)
{
    const char *name = getenv("PP_LAUNCH_SOCKET");
    int fd = name && *name ? ppi_socket(AF_UNIX, SOCK_DGRAM) : -1;
    if (fd < 0)
        return -1;
    struct sockaddr_un address;
    const socklen_t size = ppi_abstract_address(name, &address);
    /* When bind is given only the address family, the kernel chooses a name for the socket. */
    if (bind(fd, (const struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        connect(fd, (const struct sockaddr *)&address, size) != 0)
        return ppi_discard(fd);
    return fd;
}

/* The daemon's queue holds about ten datagrams, and all ranks of the host may send at once. */
static bool send_by(int fd, const char *text, uint64_t deadline)
{
    /* The key lets the daemon accept a rank that has changed to another user. */
    const char *key = getenv("PP_LAUNCH_KEY");
    struct iovec parts[] = {
        {(void *)key, key ? strlen(key) : 0}, {" ", key ? 1 : 0}, {(void *)text, strlen(text)}};
    while (sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, MSG_NOSIGNAL) < 0) {
        if (errno != EAGAIN || ppi_time_until(deadline) == 0)
            return false;
        ppi_poll_until(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, deadline);
    }
    return true;
}

static bool notify(const char *datagram, uint64_t timeout)
{
    int fd = open_socket();
    if (fd < 0)
        return false;
    const bool is_sent = send_by(fd, datagram, ppi_deadline_in(timeout));
    close(fd);
    return is_sent;
}

void ppi_pprun_abort(int exit_code)
{
    char text[16];
    snprintf(text, sizeof text, "%d", exit_code);
    notify(text, INTERVAL);
}

void ppi_pprun_note_loss(struct ppi_pprun *pprun, int rank, int peer)
{
    char text[32];
    snprintf(text, sizeof text, "lost %d %d", rank, peer);
    if (pprun->is_launcher && !pprun->knows_of_loss)
        notify(text, INTERVAL);
    pprun->knows_of_loss = true;
}

/* Uses the rank that pprun gave this process, which may differ from the port's rank. */
static bool notify_as_rank(const char *word, const char *text, uint64_t timeout)
{
    const char *rank = getenv("PP_LAUNCH_RANK");
    if (!rank)
        return false;
    char datagram[PPI_EXPLANATION_SIZE + 32];
    snprintf(datagram, sizeof datagram, "%s %.8s %s", word, rank, text);
    return notify(datagram, timeout);
}

void ppi_pprun_note_port_started(struct ppi_pprun *pprun)
{
    pprun->awaits_close = notify_as_rank("started", "", PORT_NOTICE_TIMEOUT);
}

void ppi_pprun_note_port_closed(struct ppi_pprun *pprun)
{
    if (pprun->awaits_close)
        notify_as_rank("closed", "", PORT_NOTICE_TIMEOUT);
    pprun->awaits_close = false;
}

void ppi_pprun_note_aborted(void)
{
    notify_as_rank("aborted", "", INTERVAL);
}

bool ppi_pprun_request_root_port(void)
{
    const int fd = open_socket();
    if (fd < 0)
        return false;
    const uint64_t deadline = ppi_deadline_in(PORT_NOTICE_TIMEOUT);
    struct pollfd reply = {.fd = fd, .events = POLLIN};
    const bool is_sent = send_by(fd, "port?", deadline);
    while (is_sent && !reply.revents && ppi_time_until(deadline) > 0)
        ppi_poll_until(&reply, 1, deadline);
    close(fd);
    return is_sent;
}

uint64_t ppi_pprun_deadline(void)
{
    const char *text = getenv("PP_LAUNCH_DEADLINE");
    uint64_t deadline;
    return text && getenv("PP_RANK") && ppi_parse_count(text, &deadline) ? deadline : PPI_NEVER;
}

static void notify_if_timed(const char *word, const char *text)
{
    if (ppi_pprun_deadline() != PPI_NEVER)
        notify_as_rank(word, text, INTERVAL);
}

void ppi_pprun_note_opened(void)
{
    notify_if_timed("opened", "");
}

void ppi_pprun_note_running(void)
{
    notify_if_timed("running", "");
}

void ppi_pprun_note_state(const char *text)
{
    notify_if_timed("state", text);
}

void ppi_pprun_note_start(const char *awaited)
{
    struct ppi_line line = {0};
    ppi_line_add(&line, "%s%s", awaited ? "waits in pp_start for " : "is in pp_start",
                 awaited ? awaited : "");
    ppi_pprun_note_state(line.text);
}

void ppi_pprun_note_waits(const char *lines)
{
    notify_if_timed("waits", lines);
}

void ppi_inquiry_begin(struct ppi_inquiry *inquiry)
{
    inquiry->fd = open_socket();
    inquiry->due = inquiry->fd < 0 ? 0 : ppi_deadline_in(INTERVAL);
}

pp_status ppi_inquiry_check(struct ppi_inquiry *inquiry)
{
    if (!inquiry->due || ppi_time_until(inquiry->due) > 0)
        return PP_OK;
    char answer[256] = "";
    if (recv(inquiry->fd, answer, sizeof answer - 1, 0) > 0)
        return ppi_fail(PP_ERR_BOOTSTRAP, "the job cannot start: %s",
                        ppi_message_text(&(struct ppi_message){.body = answer}));
    send_by(inquiry->fd, "failure?", ppi_deadline_in(INTERVAL / 10));
    inquiry->due = ppi_deadline_in(INTERVAL);
    return PP_OK;
}

void ppi_inquiry_end(struct ppi_inquiry *inquiry)
{
    if (inquiry->due)
        close(inquiry->fd);
    inquiry->due = 0;
}
