/* What both ends of a session do: exchange contacts, keep the socket alive, and end. */
#include "assembly/service_session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "system/clock.h"
#include "system/deadline.h"
#include "system/descriptors.h"

enum { LARGEST_CONTACT = 64 * PPI_MIB };
/* A new peer must leave this many descriptors: for its own links, and for the other peers'. */
enum { SPARE_DESCRIPTORS = 32 };
#define RETRY_PAUSE (20 * PPI_MILLISECOND)

struct ppi_session *ppi_session_create(struct ppi_service *service, const char *address)
{
    struct ppi_session *session = calloc(1, sizeof *session + strlen(address) + 1);
    if (!session)
        return NULL;
    session->service = service;
    session->channel = PPI_NO_CHANNEL;
    memcpy(session->address, address, strlen(address) + 1);
    ppi_list_append(&service->unsettled, &session->node);
    return session;
}

void ppi_session_close_sockets(struct ppi_session *session)
{
    ppi_caller_stop(session);
    ppi_channel_close(&session->channel);
    free(session->unsent);
    session->unsent = NULL;
}

/* ---- Ending ---- */

static void queue_as_ended(struct ppi_session *session)
{
    struct ppi_service *service = session->service;
    pthread_mutex_lock(&service->queue_lock);
    ppi_list_append(&service->ended, &session->ended_node);
    pthread_mutex_unlock(&service->queue_lock);
    eventfd_write(service->wake_fd, 1);
}

void ppi_session_note_end(struct ppi_connection *connection)
{
    queue_as_ended(connection->session);
}

void ppi_session_end(struct ppi_session *session, pp_status status, const char *reason)
{
    if (session->state == PPI_SESSION_ENDING)
        return;
    session->state = PPI_SESSION_ENDING;
    if (session->call) {
        session->call->status = status;
        ppi_error_set(&session->call->error, "%s", reason);
    }
    ppi_session_close_sockets(session);
    if (session->connection)
        ppi_connection_end(session->connection, reason);
    else
        queue_as_ended(session);
}

static struct ppi_session *take_ended(struct ppi_service *service)
{
    pthread_mutex_lock(&service->queue_lock);
    struct ppi_list *node = ppi_list_pop(&service->ended);
    pthread_mutex_unlock(&service->queue_lock);
    return node ? PPI_OWNER(node, struct ppi_session, ended_node) : NULL;
}

void ppi_sessions_close_ended(struct ppi_service *service)
{
    for (struct ppi_session *session; (session = take_ended(service)); free(session)) {
        if (session->state == PPI_SESSION_OPEN && session->connection->is_dismissed)
            ppi_channel_send_now(&session->channel, PPI_SESSION_BYE, NULL, 0);
        ppi_session_close_sockets(session);
        ppi_list_remove(&session->node);
        if (session->connection) {
            session->connection->session = NULL;
            ppi_connection_release(session->connection);
        }
        if (session->call && session->call->status == PP_AGAIN)
            ppi_caller_begin(service, session->call, RETRY_PAUSE);
        else if (session->call)
            ppi_caller_fail(session->call, session->call->status);
    }
}

void ppi_sessions_cancel(struct ppi_service *service)
{
    ppi_sessions_close_ended(service);
    PPI_EACH (struct ppi_session, session, &service->unsettled)
        if (session->state != PPI_SESSION_INTERRUPTED)
            ppi_session_end(session, PP_ERR_CANCELED, "the port is closing");
    ppi_sessions_close_ended(service);
}

/* ---- The socket ---- */

/* How long a host may be silent before the socket is given up. The rest of `peer_timeout` is left
 * for resuming. The kernel counts keepalive intervals in whole seconds. */
static uint64_t patience_of(const struct ppi_session *session)
{
    return ppi_max(session->service->job->settings.peer_timeout / 2, 2 * PPI_SECOND);
}

void ppi_session_fail_socket(struct ppi_session *session, int error)
{
    if (session->state != PPI_SESSION_OPEN) {
        ppi_session_end(session, PP_AGAIN, ppi_errno_text(error).text);
    } else if (error == ECONNRESET || error == EPIPE) {
        ppi_session_end(session, PP_AGAIN, "its process has ended, or has closed its port");
    } else if (error == EPROTO || ppi_is_shortage(error)) {
        ppi_session_end(session, PP_AGAIN, "it sent a malformed message");
    } else {
        ppi_session_close_sockets(session);
        session->state = PPI_SESSION_INTERRUPTED;
        session->deadline = ppi_deadline_in(patience_of(session));
        session->retry_at = session->connection->is_caller ? 0 : PPI_NEVER;
        ppi_list_move(&session->service->unsettled, &session->node);
    }
}

bool ppi_session_send_unsent(struct ppi_session *session)
{
    const size_t size = session->unsent ? sizeof *session->unsent + session->unsent->size : 0;
    const ssize_t sent = size == 0
                             ? 0
                             : send(session->channel.fd, (char *)session->unsent + session->sent,
                                    size - session->sent, MSG_NOSIGNAL);
    int error = sent < 0 && errno != EAGAIN && errno != EINTR ? errno : 0;
    session->sent += sent > 0 ? (size_t)sent : 0;
    if (session->sent == size) {
        free(session->unsent);
        session->unsent = NULL;
    }
    if (!error)
        error = ppi_channel_watch(&session->channel, ppi_session_target(session),
                                  session->unsent ? EPOLLIN | EPOLLOUT : EPOLLIN);
    if (error)
        ppi_session_fail_socket(session, error);
    return !error;
}

void ppi_session_settle(struct ppi_session *session)
{
    const uint64_t patience = patience_of(session);
    ppi_channel_keep_alive(&session->channel, ppi_max(patience / 4, PPI_SECOND), patience);
    session->state = PPI_SESSION_OPEN;
    ppi_list_move(&session->service->open, &session->node);
}

/* ---- Contacts ---- */

static struct ppi_key mask_of(const struct ppi_session *session, bool is_callers)
{
    return ppi_sign(&session->service->credentials.key,
                    is_callers ? "caller's key" : "listener's key", &session->transcript,
                    sizeof session->transcript);
}

void ppi_session_send_contact(struct ppi_session *session, const struct ppi_rail_choice *choice)
{
    const struct ppi_key mask = mask_of(session, session->connection->is_caller);
    session->unsent = ppi_contact_write(session->service, session->connection, choice, &mask);
    if (!session->unsent) {
        ppi_session_end(session, PP_ERR_MEMORY, "out of memory for this port's contact");
        return;
    }
    session->unsent->type = PPI_SESSION_CONTACT;
    ppi_session_send_unsent(session);
}

pp_status ppi_session_add_connection(struct ppi_session *session, struct ppi_error *error)
{
    if (!ppi_descriptors_have_room(SPARE_DESCRIPTORS))
        return ppi_fail_with(error, PP_ERR_LIMIT, "%s", ppi_errno_text(EMFILE).text);
    const pp_status status = ppi_connection_create(session->service->job, session->call != NULL,
                                                   &session->connection, error);
    if (status == PP_OK)
        session->connection->session = session;
    return status;
}

static void take_contact(struct ppi_session *session, const struct ppi_message *contact)
{
    struct ppi_service *service = session->service;
    const bool is_caller = session->call != NULL;
    const struct ppi_key mask = mask_of(session, !is_caller);
    struct ppi_rail_choice choice;
    pp_status status = is_caller ? ppi_session_add_connection(session, ppi_thread_error()) : PP_OK;
    if (status == PP_OK)
        status = ppi_contact_read(service, session->connection,
                                  (pp_chunk){contact->body, contact->size}, &mask, &choice);
    if (status != PP_OK) {
        const char *reason = pp_last_error();
        ppi_channel_send_now(&session->channel, PPI_NET_REFUSAL, reason, strlen(reason));
        ppi_session_end(session, status, reason);
    } else if (is_caller) {
        session->state = PPI_SESSION_AWAITING_READY;
        ppi_session_send_contact(session, &choice);
    } else {
        /* The connection opens first, because the caller asks for a link as soon as it may. */
        ppi_connection_open(session->connection, service->job->lanes[0], service->on_connect,
                            service->user);
        ppi_session_settle(session);
        if (!ppi_channel_send_now(&session->channel, PPI_SESSION_READY, NULL, 0))
            ppi_session_fail_socket(session, EPIPE);
    }
}

static void take_message(struct ppi_session *session, struct ppi_message *message)
{
    if (session->state == PPI_SESSION_AWAITING_CONTACT && message->type == PPI_SESSION_CONTACT &&
        !session->unsent) {
        take_contact(session, message);
    } else if (session->state == PPI_SESSION_AWAITING_READY && message->type == PPI_SESSION_READY) {
        ppi_connection_open(session->connection, session->call->lane, ppi_caller_announce,
                            session->call);
        session->call = NULL;
        ppi_session_settle(session);
    } else if (session->state == PPI_SESSION_OPEN && message->type == PPI_SESSION_BYE) {
        ppi_session_end(session, PP_AGAIN, PPI_HAS_DISCONNECTED);
    } else if (session->call && message->type == PPI_NET_REFUSAL) {
        ppi_session_end(session, PP_ERR_REFUSED, ppi_message_text(message));
    } else {
        ppi_session_end(session, PP_ERR_REFUSED, "it sent a malformed message");
    }
}

/* ---- Events and timers ---- */

void ppi_session_serve(struct ppi_session *session)
{
    ppi_caller_advance(session);
    if (session->channel.fd < 0 || (session->unsent && !ppi_session_send_unsent(session)))
        return;
    struct ppi_message message = {0};
    const size_t most =
        session->state == PPI_SESSION_AWAITING_CONTACT ? LARGEST_CONTACT : PPI_SMALL_MESSAGE;
    const enum ppi_read_result result = ppi_channel_read(&session->channel, most, &message);
    if (result == PPI_READ_END)
        ppi_session_fail_socket(session, errno);
    else if (result == PPI_READ_MESSAGE)
        take_message(session, &message);
    ppi_message_free(&message);
}

static void time_out(struct ppi_session *session)
{
    struct ppi_error error = {"the other end did not send its contact"};
    if (session->state == PPI_SESSION_INTERRUPTED)
        ppi_error_set(&error, "its host has not answered for %s",
                      ppi_time_text(2 * patience_of(session)).text);
    else if (session->lookup)
        ppi_error_set(&error, "its name was still being looked up");
    else if (session->connector)
        ppi_race_describe(&session->connector->race, &error);
    else if (session->state == PPI_SESSION_CALLING)
        error = session->call->error;
    ppi_session_end(session, PP_ERR_TIMEOUT, error.text);
}

static uint64_t due_at(const struct ppi_session *session)
{
    if (session->state == PPI_SESSION_ENDING || session->state == PPI_SESSION_OPEN)
        return PPI_NEVER;
    if (session->lookup ||
        (session->state != PPI_SESSION_CALLING && session->state != PPI_SESSION_INTERRUPTED))
        return session->deadline;
    return ppi_min(session->deadline, session->connector ? ppi_race_due(&session->connector->race)
                                                         : session->retry_at);
}

uint64_t ppi_sessions_run_timers(struct ppi_service *service)
{
    uint64_t next = PPI_NEVER;
    PPI_EACH (struct ppi_session, session, &service->unsettled) {
        const uint64_t now = ppi_clock_now();
        if (now >= due_at(session) && now >= session->deadline) {
            time_out(session);
        } else if (now >= due_at(session)) {
            if (!session->connector)
                ppi_caller_start(session);
            ppi_session_serve(session);
        }
        next = ppi_min(next, due_at(session));
    }
    return next;
}
