/* Accepts connections, and takes each through the handshake to its request. */
#include "system/net/listener.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "system/alarm.h"
#include "system/children.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/socket.h"

#define PAUSE_AFTER_FAILURE (20 * PPI_MILLISECOND)

int ppi_listener_open(struct ppi_listener *listener, int fd,
                      const struct ppi_listener_config *config)
{
    assert(config->handler && config->backlog > 0);
    *listener = (struct ppi_listener){
        .config = *config, .fd = fd, .spare_fd = config->reports_no_files ? ppi_eventfd() : -1};
    if (config->credentials) {
        listener->credentials = *config->credentials;
        listener->config.credentials = &listener->credentials;
    }
    ppi_backlog_init(&listener->backlog, config->backlog);
    ppi_hide_from_children(fd);
    return ppi_channel_watch(&(struct ppi_channel){.fd = fd}, config->epoll, EPOLLIN);
}

static void drop(struct ppi_listener *listener, struct ppi_incoming *incoming)
{
    ppi_backlog_remove(&listener->backlog, &incoming->entry);
    ppi_channel_close(&incoming->channel);
    free(incoming);
}

void ppi_listener_close(struct ppi_listener *listener)
{
    if (!listener->config.handler)
        return;
    /* The shutdown stops the listening even if a child that has yet to exec holds a copy. */
    shutdown(listener->fd, SHUT_RD);
    ppi_close_hidden(listener->fd);
    ppi_discard(listener->spare_fd);
    PPI_EACH (struct ppi_incoming, incoming, &listener->backlog.entries)
        drop(listener, incoming);
    explicit_bzero(listener, sizeof *listener);
}

void ppi_listener_refuse(struct ppi_listener *listener, struct ppi_incoming *incoming,
                         const char *format, ...)
{
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    ppi_channel_send_now(&incoming->channel, PPI_NET_REFUSAL, reason, strlen(reason));
    snprintf(listener->last_refusal, sizeof listener->last_refusal,
             ". A process at %s was turned away: %s",
             ppi_ip_text(ppi_endpoint_ip(&incoming->from)).text, reason);
}

/* Returns whether the connection stays in the backlog. */
static bool take_message(struct ppi_listener *listener, struct ppi_incoming *incoming,
                         const struct ppi_message *message)
{
    const struct ppi_credentials *credentials = listener->config.credentials;
    struct ppi_handshake *handshake = &incoming->handshake;
    if (!credentials || handshake->state == PPI_HANDSHAKE_DONE) {
        listener->config.handler(listener->config.user, incoming, message);
        return false;
    }
    const bool is_service = listener->config.is_service;
    const int error = ppi_handshake_step(handshake, &incoming->channel, credentials, message);
    if (error == EPROTONOSUPPORT)
        ppi_listener_refuse(listener, incoming,
                            "it has wire version %u, but the %s has %u; run the same release of "
                            "parcelport on every host",
                            handshake->peer_version, is_service ? "listener" : "job",
                            credentials->version);
    if (error == EKEYREJECTED)
        ppi_listener_refuse(
            listener, incoming, "%s",
            is_service ? "its secret is not the listener's; set PP_SERVICE_SECRET to the same text "
                         "at both ends"
                       : "its secret is not the job's; set PP_SECRET to the same text on every "
                         "rank, as hosts with no shared home folder need");
    ppi_backlog_protect(&listener->backlog, &incoming->entry);
    return error == 0;
}

static void read_from(struct ppi_listener *listener, struct ppi_incoming *incoming)
{
    struct ppi_message message = {0};
    const enum ppi_read_result result =
        ppi_channel_read(&incoming->channel, PPI_SMALL_MESSAGE, &message);
    if (result == PPI_READ_END ||
        (result == PPI_READ_MESSAGE && !take_message(listener, incoming, &message)))
        drop(listener, incoming);
    ppi_message_free(&message);
}

static uint64_t accepts_from(const struct ppi_listener *listener)
{
    return ppi_max(ppi_backlog_room_at(&listener->backlog), listener->paused_until);
}

uint64_t ppi_listener_watch(const struct ppi_listener *listener, struct pollfd *fds, size_t *count)
{
    if (!listener->config.handler)
        return PPI_NEVER;
    PPI_EACH (struct ppi_incoming, incoming, &listener->backlog.entries)
        fds[(*count)++] = (struct pollfd){.fd = incoming->channel.fd, .events = POLLIN};
    const uint64_t deadline = ppi_backlog_deadline(&listener->backlog);
    if (ppi_time_until(accepts_from(listener)) > 0)
        return ppi_min(accepts_from(listener), deadline);
    fds[(*count)++] = (struct pollfd){.fd = listener->fd, .events = POLLIN};
    return deadline;
}

static void answer_no_files(struct ppi_listener *listener)
{
    ppi_discard(listener->spare_fd);
    union ppi_endpoint from;
    struct ppi_channel channel = {.fd = ppi_accept(listener->fd, &from)};
    ppi_channel_send_now(&channel, PPI_NET_NO_FILES, NULL, 0);
    ppi_channel_close(&channel);
    listener->spare_fd = ppi_eventfd();
}

/* The backlog itself may be what uses up the descriptors. Ranks then get in fewer at a time. */
static int handle_shortage(struct ppi_listener *listener, int error)
{
    struct ppi_incoming *victim = ppi_backlog_victim(&listener->backlog, true);
    if (victim) {
        drop(listener, victim);
    } else if (error == EMFILE && listener->config.reports_no_files) {
        answer_no_files(listener);
    } else {
        listener->paused_until = ppi_deadline_in(PAUSE_AFTER_FAILURE);
        return listener->backlog.count == 0 ? error : 0;
    }
    return 0;
}

static int accept_one(struct ppi_listener *listener)
{
    struct ppi_incoming *incoming = calloc(1, sizeof *incoming);
    const int fd = incoming ? ppi_accept(listener->fd, &incoming->from) : -1;
    if (fd < 0) {
        const int error = errno;
        free(incoming);
        return ppi_is_shortage(error) ? handle_shortage(listener, error) : 0;
    }
    if (ppi_backlog_is_full(&listener->backlog))
        drop(listener, ppi_backlog_victim(&listener->backlog, true));
    ppi_backlog_add(&listener->backlog, &incoming->entry);
    incoming->channel = ppi_channel_open(fd);
    incoming->handshake.loopback_only = ppi_is_bound_to_loopback(listener->fd);
    if (ppi_channel_watch(&incoming->channel, listener->config.epoll, EPOLLIN) == 0)
        read_from(listener, incoming);
    else
        drop(listener, incoming);
    return 0;
}

int ppi_listener_serve(struct ppi_listener *listener)
{
    if (!listener->config.handler)
        return 0;
    PPI_EACH (struct ppi_incoming, incoming, &listener->backlog.entries)
        read_from(listener, incoming);
    for (struct ppi_incoming *expired; (expired = ppi_backlog_victim(&listener->backlog, false));)
        drop(listener, expired);
    /* The loop is bounded, so that a flood of connections cannot keep the caller here. It polls
     * first because accept reports a lack of descriptors even when no connection is waiting. */
    int error = 0;
    for (size_t i = 0; i < listener->config.backlog && !error; i++) {
        if (ppi_time_until(accepts_from(listener)) > 0 || !ppi_is_ready(listener->fd, POLLIN))
            break;
        error = accept_one(listener);
    }
    return error;
}
