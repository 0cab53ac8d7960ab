/* Calls a listener, and waits. Addresses are tried in order and overlap, so one that swallows
 * packets costs a moment, not a timeout. */
#include "bootstrap/dial.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "bootstrap/deadline.h"
#include "bootstrap/handshake.h"
#include "bootstrap/whereabouts.h"
#include "system/descriptors.h"
#include "system/net.h"

/* An attempt's head start on the next one: before it has connected, and after. */
#define HEAD_START (50 * PPI_MILLISECOND)
#define CONNECTED_HEAD_START (500 * PPI_MILLISECOND)
/* The kernel's own retries grow ever further apart, so a host that comes up late needs new ones. */
#define CONNECT_TIME (4 * PPI_SECOND)
#define LONGEST_PAUSE (500 * PPI_MILLISECOND)
/* How long the other addresses get, after one has refused us. */
#define SECOND_OPINION (2 * PPI_SECOND)

enum { MAX_ATTEMPTS = PPI_POLL_MAX };

/* One address, and how far we are with it. */
struct attempt {
    union ppi_endpoint to;
    enum { WAITING, CONNECTING, GREETING, GIVEN_UP } stage;
    uint64_t due; /* When to start it, or to give up connecting. */
    struct ppi_channel channel;
    struct ppi_handshake handshake;
    int error; /* Its last. EPROTO: somebody else answered. */
};

struct dialer {
    const struct ppi_dial *dial;
    struct ppi_interfaces interfaces;
    struct attempt attempts[MAX_ATTEMPTS];
    size_t count;
    bool has_remote;
    uint64_t began, deadline, next_start, next_lookup;
    int lookup_error;
    char refusal[256];
    struct ppi_connection *connection;
};

static void add_attempt(void *user, union ppi_endpoint to)
{
    struct dialer *dialer = user;
    /* Every host may have the same docker0. Our own addresses lead here, so they are all one. */
    struct ppi_ip ip = ppi_endpoint_ip(&to);
    if (ppi_interfaces_have(&dialer->interfaces, ip)) {
        ip = ppi_ip_is_v4(ip) ? ppi_ip_loopback() : (struct ppi_ip){{[15] = 1}};
        to = ppi_endpoint_make(ip, ppi_endpoint_port(&to));
    }
    dialer->has_remote |= !ppi_ip_is_loopback(ip);
    for (size_t i = 0; i < dialer->count; i++)
        if (memcmp(&dialer->attempts[i].to, &to, ppi_endpoint_size(&to)) == 0)
            return;
    if (dialer->count < MAX_ATTEMPTS)
        dialer->attempts[dialer->count++] =
            (struct attempt){.to = to, .channel = PPI_NO_CHANNEL, .error = ETIMEDOUT};
}

static uint64_t pause_length(const struct dialer *dialer)
{
    return ppi_min(PPI_MILLISECOND + (ppi_clock_now() - dialer->began) / 8, LONGEST_PAUSE);
}

/* Again and again, for a name may appear or change while its host starts. */
static void look_up_names(struct dialer *dialer)
{
    dialer->lookup_error =
        ppi_whereabouts_look_up(dialer->dial->whereabouts, dialer->deadline, add_attempt, dialer);
    dialer->next_lookup = ppi_deadline_in(LONGEST_PAUSE + pause_length(dialer));
}

static void end_attempt(struct dialer *dialer, struct attempt *attempt, int error)
{
    ppi_channel_close(&attempt->channel);
    bool transient =
        dialer->dial->may_be_late || error == ECONNRESET || error == EPIPE || error == ETIMEDOUT;
    attempt->stage = transient ? WAITING : GIVEN_UP;
    attempt->error = error;
    attempt->due = ppi_deadline_in(pause_length(dialer));
    dialer->next_start = 0;
}

static pp_status start_attempt(struct dialer *dialer, struct attempt *attempt)
{
    int fd = ppi_socket(attempt->to.any.sa_family, SOCK_STREAM);
    if (fd < 0 && errno != EAFNOSUPPORT)
        return ppi_fail(PP_ERR_BOOTSTRAP, "cannot open a socket to %s: %s", dialer->dial->who,
                        ppi_errno_text(errno).text);
    if (fd < 0) {
        end_attempt(dialer, attempt, errno);
        return PP_OK;
    }
    /* The kernel may pick the very port that the root is about to listen on. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    attempt->channel = ppi_channel_open(fd);
    attempt->stage = CONNECTING;
    attempt->due = ppi_deadline_in(CONNECT_TIME);
    dialer->next_start = ppi_deadline_in(HEAD_START);
    const int error = ppi_connect(fd, &attempt->to);
    if (error)
        end_attempt(dialer, attempt, error);
    return PP_OK;
}

static pp_status say_hello(struct dialer *dialer, struct attempt *attempt)
{
    pp_status status =
        ppi_handshake_begin(&attempt->handshake, &attempt->channel, &dialer->dial->pass);
    attempt->stage = GREETING;
    attempt->error = ETIME;
    dialer->next_start = ppi_deadline_in(CONNECTED_HEAD_START);
    if (attempt->handshake.error)
        end_attempt(dialer, attempt, attempt->handshake.error);
    return status;
}

static void take_refusal(struct dialer *dialer, struct attempt *attempt, const char *reason)
{
    snprintf(dialer->refusal, sizeof dialer->refusal, "%s", reason);
    end_attempt(dialer, attempt, EPROTO);
    attempt->stage = GIVEN_UP;
    /* On this host, another job may well have the port that ours has on the root's. */
    if (!dialer->has_remote || !ppi_ip_is_loopback(ppi_endpoint_ip(&attempt->to)))
        dialer->deadline = ppi_min(dialer->deadline, ppi_deadline_in(SECOND_OPINION));
}

static void take_connection(struct dialer *dialer, struct attempt *attempt)
{
    const union ppi_endpoint near = ppi_bound_to(attempt->channel.fd);
    *dialer->connection =
        (struct ppi_connection){ppi_channel_take(&attempt->channel), ppi_endpoint_ip(&near),
                                attempt->handshake.loopback_only};
}

static pp_status hear(struct dialer *dialer, struct attempt *attempt)
{
    struct ppi_message message;
    enum ppi_reading reading = ppi_channel_read(&attempt->channel, PPI_SMALL_MESSAGE, &message);
    if (reading == PPI_READ_END)
        end_attempt(dialer, attempt, errno);
    if (reading != PPI_READ_MESSAGE)
        return PP_OK;

    struct ppi_handshake *handshake = &attempt->handshake;
    pp_status status =
        ppi_handshake_take(handshake, &attempt->channel, &dialer->dial->pass, &message);
    if (message.type == PPI_BOOT_REFUSAL)
        take_refusal(dialer, attempt, ppi_message_text(&message));
    else if (handshake->error)
        end_attempt(dialer, attempt, handshake->error);
    else if (handshake->stage == PPI_WELCOMED)
        take_connection(dialer, attempt);
    ppi_message_free(&message);
    return status;
}

/* The one that has waited longest, so that every address gets its turn. NULL if none waits. */
static struct attempt *next_attempt(struct dialer *dialer)
{
    struct attempt *next = NULL;
    for (struct attempt *each = dialer->attempts; each < dialer->attempts + dialer->count; each++)
        if (each->stage == WAITING && (!next || each->due < next->due))
            next = each;
    return next;
}

static pp_status wait_and_advance(struct dialer *dialer)
{
    struct pollfd fds[MAX_ATTEMPTS];
    uint64_t wake = ppi_min(dialer->deadline, dialer->next_lookup);
    if (dialer->dial->inquiry)
        wake = ppi_min(wake, ppi_inquiry_due(dialer->dial->inquiry));
    struct attempt *next = next_attempt(dialer);
    if (next) {
        uint64_t start = ppi_max(next->due, dialer->next_start);
        if (ppi_time_until(start) == 0)
            return start_attempt(dialer, next);
        wake = ppi_min(wake, start);
    }
    for (size_t i = 0; i < dialer->count; i++) {
        const struct attempt *attempt = &dialer->attempts[i];
        bool connecting = attempt->stage == CONNECTING;
        fds[i] =
            (struct pollfd){.fd = attempt->channel.fd, .events = connecting ? POLLOUT : POLLIN};
        if (connecting)
            wake = ppi_min(wake, attempt->due);
    }
    ppi_poll_until(fds, dialer->count, wake);

    pp_status status = PP_OK;
    for (size_t i = 0; i < dialer->count && status == PP_OK && dialer->connection->channel.fd < 0;
         i++) {
        struct attempt *attempt = &dialer->attempts[i];
        if (fds[i].revents)
            status =
                attempt->stage == CONNECTING ? say_hello(dialer, attempt) : hear(dialer, attempt);
        else if (attempt->stage == CONNECTING && ppi_time_until(attempt->due) == 0)
            end_attempt(dialer, attempt, ETIMEDOUT);
    }
    return status;
}

static bool has_hope(const struct dialer *dialer)
{
    bool any_left = dialer->count == 0;
    for (size_t i = 0; i < dialer->count; i++)
        any_left |= dialer->attempts[i].stage != GIVEN_UP;
    return any_left && ppi_time_until(dialer->deadline) > 0;
}

static pp_status fail_refused(const struct ppi_dial *dial, const char *reason)
{
    return ppi_fail(PP_ERR_BOOTSTRAP, "%s at %.300s turned this process away: %s", dial->who,
                    dial->whereabouts, reason);
}

static pp_status fail_unreached(const struct dialer *dialer)
{
    const struct ppi_dial *dial = dialer->dial;
    char tried[400] = "", within[64] = "";
    size_t at = 0;
    if (dialer->lookup_error)
        at = (size_t)snprintf(tried, sizeof tried, "; looking up its name: %s",
                              gai_strerror(dialer->lookup_error));
    for (size_t i = 0; i < dialer->count && at < sizeof tried; i++) {
        int error = dialer->attempts[i].error;
        at += (size_t)snprintf(tried + at, sizeof tried - at, "; %s: %s",
                               ppi_endpoint_text(&dialer->attempts[i].to).text,
                               error == EPROTO  ? "something else answered"
                               : error == ETIME ? "connected, but no answer"
                                                : ppi_errno_text(error).text);
    }
    if (ppi_time_until(dial->deadline) == 0)
        snprintf(within, sizeof within, " within %s", ppi_time_text(dial->timeout).text);
    /* The root stops listening once its job is whole, since a later start may need the port. */
    const char *advice =
        dial->may_be_late ? "started, or raise PP_BOOTSTRAP_TIMEOUT. If it did, its job may have "
                            "started without this process: look for a duplicate rank, or "
                            "another secret or size"
                          : "is running";
    return ppi_fail(PP_ERR_BOOTSTRAP,
                    "%s did not answer at %.250s%s (%s); check that it %s. Behind a firewall, set "
                    "PP_PORT_RANGE to ports that are open",
                    dial->who, dial->whereabouts, within, at > 0 ? tried + 2 : "no address",
                    advice);
}

static pp_status run(struct dialer *dialer)
{
    struct ppi_spot spot;
    for (const char *list = dialer->dial->whereabouts; ppi_spot_next(&list, &spot);)
        if (spot.literal)
            add_attempt(dialer, ppi_endpoint_make(spot.ip, spot.port));
    /* A look-up may block for seconds, so literal addresses get their chance first. */
    dialer->next_lookup = dialer->count > 0 ? ppi_deadline_in(LONGEST_PAUSE) : 0;

    pp_status status = PP_OK;
    while (status == PP_OK && dialer->connection->channel.fd < 0) {
        if (!has_hope(dialer))
            return *dialer->refusal ? fail_refused(dialer->dial, dialer->refusal)
                                    : fail_unreached(dialer);
        if (ppi_time_until(dialer->next_lookup) == 0)
            look_up_names(dialer);
        if (dialer->dial->inquiry)
            status = ppi_inquiry_check(dialer->dial->inquiry);
        if (status == PP_OK)
            status = wait_and_advance(dialer);
    }
    return status;
}

pp_status ppi_dial(const struct ppi_dial *dial, struct ppi_connection *connection)
{
    connection->channel = PPI_NO_CHANNEL;
    struct dialer dialer = {.dial = dial,
                            .began = ppi_clock_now(),
                            .deadline = dial->deadline,
                            .connection = connection};
    pp_status status = ppi_whereabouts_on_loopback(dial->whereabouts)
                           ? PP_OK
                           : ppi_interfaces_list(&dialer.interfaces);
    if (status == PP_OK)
        status = run(&dialer);
    for (size_t i = 0; i < dialer.count; i++)
        ppi_channel_close(&dialer.attempts[i].channel);
    ppi_interfaces_free(&dialer.interfaces);
    return status;
}

pp_status ppi_dial_ask(const struct ppi_dial *dial, struct ppi_channel *channel,
                       enum ppi_message_type type, const void *request, size_t request_size,
                       enum ppi_message_type answer_type, void *answer, size_t answer_size)
{
    struct ppi_message message = {0};
    pp_status status = PP_OK;
    if (!ppi_channel_say(channel, type, request, request_size) ||
        !ppi_channel_await(channel, dial->deadline, &message))
        status = errno == ECONNRESET || errno == EPIPE
                     ? PP_AGAIN
                     : ppi_fail(PP_ERR_BOOTSTRAP, "%s at %.300s stopped answering: %s", dial->who,
                                dial->whereabouts, ppi_errno_text(errno).text);
    else if (!ppi_message_is(&message, answer_type, answer, answer_size))
        status = fail_refused(dial, message.type == PPI_BOOT_REFUSAL ? ppi_message_text(&message)
                                                                     : "its answer made no sense");
    ppi_message_free(&message);
    if (status != PP_OK)
        ppi_channel_close(channel);
    return status;
}
