/* The protocol of a session. After the handshake of system/net:
 *
 *     caller -> listener   REQUEST   for a new connection
 *     caller <- listener   ACCEPT, and then the listener's CONTACT
 *     caller -> listener   CONTACT   with the rails that the caller has chosen
 *     caller <- listener   READY     the listener has opened the connection
 *
 * The socket is then silent until one end sends BYE or closes it. TCP keepalive notices a host that
 * has vanished, and never mistakes a stopped process for one. The socket crosses only one NIC, so
 * after a timeout the caller connects again, at any address, with a REQUEST to resume. */
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "assembly/service.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/work_item.h"
#include "providers/common/greeting.h"
#include "system/clock.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/host_list.h"

enum { REQUEST = PPI_FIRST_USER_MESSAGE, ACCEPT, CONTACT, READY, BYE };
enum { LARGEST_CONTACT = 64 * PPI_MIB, MOST_ADDRESSES = 32 };
/* A new peer must leave this many descriptors: for its own links, and for the other peers'. */
enum { SPARE_DESCRIPTORS = 32 };
#define RETRY_PAUSE (20 * PPI_MILLISECOND)

struct request {
    uint64_t number; /* 0, or the listener's number for the caller that wants to resume. */
    struct ppi_proof proof;
};
static_assert(sizeof(struct request) == 24, "wire format");

struct ppi_session {
    struct ppi_list node; /* On the service's `open` or `unsettled` list. */
    struct ppi_list ended_node;
    struct ppi_service *service;
    enum { CALLING, AWAITING_CONTACT, AWAITING_READY, OPEN, INTERRUPTED, ENDING } state;
    uint64_t deadline, retry_at;
    struct ppi_connector *connector; /* The caller's, while it is CALLING or INTERRUPTED. */
    struct ppi_channel channel;
    struct ppi_transcript transcript;
    struct ppi_message_header *unsent; /* The contact that is being sent. */
    size_t sent;
    struct ppi_connection *connection;
    struct ppi_connect_call *call; /* Until the connection is open. */
    char address[];                /* Empty at the listener. */
};

static struct ppi_epoll_target target_of(struct ppi_session *session)
{
    return (struct ppi_epoll_target){session->service->epoll_fd, session};
}

static struct ppi_session *create(struct ppi_service *service, const char *address)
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

static void close_sockets(struct ppi_session *session)
{
    ppi_connector_free(session->connector);
    ppi_channel_close(&session->channel);
    free(session->unsent);
    session->connector = NULL;
    session->unsent = NULL;
}

/* ---- The result of pp_connect ---- */

static void run_success(pp_port *lane, int number, void *user)
{
    struct ppi_connect_call *call = user;
    *call->peer = number;
    if (call->done.call)
        call->done.call(lane, PP_OK, call->done.user);
    free(call);
}

static void run_failure(pp_port *lane, struct ppi_work_item *item)
{
    struct ppi_connect_call *call = PPI_OWNER(item, struct ppi_connect_call, failure);
    if (call->status == PP_ERR_TIMEOUT)
        ppi_set_error("pp_connect: %.300s did not answer within %d ms (%s)", call->address,
                      call->timeout_ms, *call->error.text ? call->error.text : "no attempt ended");
    else
        ppi_set_error("pp_connect: cannot connect to %.300s: %s", call->address, call->error.text);
    if (call->done.call)
        ppi_run_done(lane, call->done, call->status);
    else
        ppi_log(&lane->job->log, PP_LOG_ERROR, "%s", pp_last_error());
    free(call);
}

static void fail_call(struct ppi_connect_call *call, pp_status status)
{
    call->status = status;
    call->failure = (struct ppi_work_item){.run = run_failure};
    ppi_work_item_post(call->lane, &call->failure);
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

/* A call of pp_connect fails with `status`, or with PP_AGAIN makes another attempt. */
static void end(struct ppi_session *session, pp_status status, const char *reason)
{
    if (session->state == ENDING)
        return;
    session->state = ENDING;
    if (session->call) {
        session->call->status = status;
        ppi_error_set(&session->call->error, "%s", reason);
    }
    close_sockets(session);
    if (session->connection)
        ppi_connection_end(session->connection, reason);
    else
        queue_as_ended(session);
}

static void begin_call(struct ppi_service *service, struct ppi_connect_call *call, uint64_t pause)
{
    struct ppi_session *session = create(service, call->address);
    if (!session) {
        fail_call(call, ppi_out_of_memory_with(&call->error, "a connection"));
        return;
    }
    call->status = PP_AGAIN;
    session->call = call;
    session->deadline = call->deadline;
    session->retry_at = ppi_deadline_in(pause);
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
        if (session->state == OPEN && session->connection->is_dismissed)
            ppi_channel_send_now(&session->channel, BYE, NULL, 0);
        close_sockets(session);
        ppi_list_remove(&session->node);
        if (session->connection) {
            session->connection->session = NULL;
            ppi_connection_release(session->connection);
        }
        if (session->call && session->call->status == PP_AGAIN)
            begin_call(service, session->call, RETRY_PAUSE);
        else if (session->call)
            fail_call(session->call, session->call->status);
    }
}

void ppi_sessions_cancel(struct ppi_service *service)
{
    ppi_sessions_close_ended(service);
    PPI_EACH (struct ppi_session, session, &service->unsettled)
        if (session->state != INTERRUPTED)
            end(session, PP_ERR_CANCELED, "the port is closing");
    ppi_sessions_close_ended(service);
}

/* ---- The socket ---- */

/* How long a host may be silent before the socket is given up. The rest of `peer_timeout` is left
 * for resuming. The kernel counts keepalive intervals in whole seconds. */
static uint64_t patience_of(const struct ppi_session *session)
{
    return ppi_max(session->service->job->settings.peer_timeout / 2, 2 * PPI_SECOND);
}

static void fail_socket(struct ppi_session *session, int error)
{
    if (session->state != OPEN) {
        end(session, PP_AGAIN, ppi_errno_text(error).text);
    } else if (error == ECONNRESET || error == EPIPE) {
        end(session, PP_AGAIN, "its process has ended, or has closed its port");
    } else if (error == EPROTO || ppi_is_shortage(error)) {
        end(session, PP_AGAIN, "it sent a malformed message");
    } else {
        close_sockets(session);
        session->state = INTERRUPTED;
        session->deadline = ppi_deadline_in(patience_of(session));
        session->retry_at = session->connection->is_caller ? 0 : PPI_NEVER;
        ppi_list_move(&session->service->unsettled, &session->node);
    }
}

/* Sends as much of the contact as has room. Returns false if the session has ended. */
static bool send_unsent(struct ppi_session *session)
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
        error = ppi_channel_watch(&session->channel, target_of(session),
                                  session->unsent ? EPOLLIN | EPOLLOUT : EPOLLIN);
    if (error)
        fail_socket(session, error);
    return !error;
}

static void settle(struct ppi_session *session)
{
    const uint64_t patience = patience_of(session);
    ppi_channel_keep_alive(&session->channel, ppi_max(patience / 4, PPI_SECOND), patience);
    session->state = OPEN;
    ppi_list_move(&session->service->open, &session->node);
}

/* ---- Contacts ---- */

static struct ppi_key mask_of(const struct ppi_session *session, bool is_callers)
{
    return ppi_sign(&session->service->credentials.key,
                    is_callers ? "caller's key" : "listener's key", &session->transcript,
                    sizeof session->transcript);
}

static void send_contact(struct ppi_session *session, const struct ppi_rail_choice *choice)
{
    const struct ppi_key mask = mask_of(session, session->connection->is_caller);
    session->unsent = ppi_contact_write(session->service, session->connection, choice, &mask);
    if (!session->unsent) {
        end(session, PP_ERR_MEMORY, "out of memory for this port's contact");
        return;
    }
    session->unsent->type = CONTACT;
    send_unsent(session);
}

static pp_status add_connection(struct ppi_session *session, struct ppi_error *error)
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
    pp_status status = is_caller ? add_connection(session, ppi_thread_error()) : PP_OK;
    if (status == PP_OK)
        status = ppi_contact_read(service, session->connection,
                                  (pp_chunk){contact->body, contact->size}, &mask, &choice);
    if (status != PP_OK) {
        const char *reason = pp_last_error();
        ppi_channel_send_now(&session->channel, PPI_NET_REFUSAL, reason, strlen(reason));
        end(session, status, reason);
    } else if (is_caller) {
        session->state = AWAITING_READY;
        send_contact(session, &choice);
    } else {
        /* The connection opens first, because the caller asks for a link as soon as it may. */
        ppi_connection_open(session->connection, service->job->lanes[0], service->on_connect,
                            service->user);
        settle(session);
        if (!ppi_channel_send_now(&session->channel, READY, NULL, 0))
            fail_socket(session, EPIPE);
    }
}

static void take_message(struct ppi_session *session, struct ppi_message *message)
{
    if (session->state == AWAITING_CONTACT && message->type == CONTACT && !session->unsent) {
        take_contact(session, message);
    } else if (session->state == AWAITING_READY && message->type == READY) {
        ppi_connection_open(session->connection, session->call->lane, run_success, session->call);
        session->call = NULL;
        settle(session);
    } else if (session->state == OPEN && message->type == BYE) {
        end(session, PP_AGAIN, PPI_HAS_DISCONNECTED);
    } else if (session->call && message->type == PPI_NET_REFUSAL) {
        end(session, PP_ERR_REFUSED, ppi_message_text(message));
    } else {
        end(session, PP_ERR_REFUSED, "it sent a malformed message");
    }
}

/* ---- The caller's end ---- */

static struct ppi_proof resume_proof(const void *key, const struct ppi_transcript *transcript)
{
    return ppi_prove(key, PPI_CONNECTOR, transcript);
}

static int complete_request(void *user, const struct ppi_connector_attempt *attempt, void *body)
{
    struct ppi_session *session = user;
    session->transcript = attempt->handshake.transcript;
    if (session->state != INTERRUPTED)
        return 0;
    const struct ppi_remote_port *remote = &session->connection->remote;
    const struct request request = {remote->number,
                                    resume_proof(remote->key, &session->transcript)};
    memcpy(body, &request, sizeof request);
    return 0;
}

static void add_address(void *connector, union ppi_endpoint address)
{
    ppi_connector_add(connector, address, false);
}

static void start_connector(struct ppi_session *session)
{
    static const struct ppi_race_policy policy = {.stagger = 50 * PPI_MILLISECOND,
                                                  .connected_stagger = 500 * PPI_MILLISECOND,
                                                  .connect_timeout = 2 * PPI_SECOND,
                                                  .retries = PPI_NOT_LISTENING,
                                                  .longest_backoff = 200 * PPI_MILLISECOND};
    const struct ppi_connector_config config = {
        .policy = &policy,
        .credentials = &session->service->credentials,
        .request = {REQUEST, &(struct request){0}, sizeof(struct request)},
        .answer = {ACCEPT, session, 0},
        .before_request = complete_request,
        .user = session,
        .epoll = target_of(session)};
    session->connector = ppi_connector_new(&config, MOST_ADDRESSES, ppi_clock_now());
    if (!session->connector) {
        end(session, PP_ERR_MEMORY, "out of memory for a connection");
        return;
    }
    struct ppi_host_entry entry;
    for (const char *list = session->address; ppi_host_list_next(&list, &entry);)
        if (entry.is_literal)
            add_address(session->connector, ppi_endpoint_make(entry.ip, entry.port));
    const int error =
        ppi_host_list_resolve(session->address, session->deadline, add_address, session->connector);
    /* A name may come to exist together with its listener. */
    if (session->connector->count == 0)
        end(session, PP_AGAIN, error ? gai_strerror(error) : "it has no address");
}

static void advance_connector(struct ppi_session *session)
{
    const struct ppi_race *race = &session->connector->race;
    const enum ppi_race_state state =
        ppi_connector_advance(session->connector, ppi_clock_now(), &session->channel);
    struct ppi_error error;
    if (state == PPI_RACE_WON) {
        ppi_connector_free(session->connector);
        session->connector = NULL;
        if (session->state == INTERRUPTED)
            settle(session);
        else
            session->state = AWAITING_CONTACT;
        send_unsent(session);
    } else if (*session->connector->refusal) {
        ppi_error_set(&error, "the listener turned this process away: %s",
                      session->connector->refusal);
        end(session, PP_ERR_REFUSED, error.text);
    } else if (session->call && ppi_race_has_error(race, EREMOTEIO)) {
        end(session, PP_ERR_REFUSED, "the listener has too many open files");
    } else if (state == PPI_RACE_LOST) {
        ppi_race_describe(race, &error);
        end(session, PP_ERR_REFUSED, error.text);
    }
}

void ppi_session_call(struct ppi_service *service, struct ppi_connect_call *call)
{
    begin_call(service, call, 0);
}

/* ---- The listener's end ---- */

static void resume(struct ppi_service *service, struct ppi_incoming *incoming,
                   const struct request *request)
{
    const uint32_t number = (uint32_t)request->number & INT32_MAX;
    const struct ppi_key key = ppi_greeting_key_for(&service->token, number);
    struct ppi_connection *connection =
        ppi_proof_equal(request->proof, resume_proof(&key, &incoming->handshake.transcript))
            ? ppi_connection_find(service->job, (int)number)
            : NULL;
    struct ppi_session *session = connection ? connection->session : NULL;
    if (session && connection->state != PPI_ENDED && !connection->is_caller) {
        close_sockets(session);
        session->channel = ppi_channel_take(&incoming->channel);
        settle(session);
        if (ppi_channel_send_now(&session->channel, ACCEPT, NULL, 0))
            send_unsent(session);
        else
            fail_socket(session, ETIMEDOUT);
    } else {
        ppi_listener_refuse(&service->listener, incoming, "it is no longer connected");
    }
    if (connection)
        ppi_connection_release(connection);
}

void ppi_session_answer(void *user, struct ppi_incoming *incoming,
                        const struct ppi_message *message)
{
    struct ppi_service *service = user;
    struct request request;
    if (!ppi_message_is(message, REQUEST, &request, sizeof request))
        return;
    if (request.number != 0) {
        resume(service, incoming, &request);
        return;
    }
    struct ppi_error error;
    struct ppi_session *session = create(service, "");
    if (!session || add_connection(session, &error) != PP_OK) {
        ppi_listener_refuse(&service->listener, incoming, "%.200s",
                            session ? error.text : "there is no memory for it");
        if (session)
            end(session, PP_ERR_LIMIT, error.text);
        return;
    }
    session->state = AWAITING_CONTACT;
    session->deadline = ppi_deadline_in(service->job->settings.connect_timeout);
    session->transcript = incoming->handshake.transcript;
    session->channel = ppi_channel_take(&incoming->channel);
    if (ppi_channel_send_now(&session->channel, ACCEPT, NULL, 0))
        send_contact(session, &service->offered);
    else
        fail_socket(session, errno);
}

/* ---- Events and timers ---- */

void ppi_session_serve(struct ppi_session *session)
{
    if (session->connector)
        advance_connector(session);
    if (session->channel.fd < 0 || (session->unsent && !send_unsent(session)))
        return;
    struct ppi_message message = {0};
    const size_t most = session->state == AWAITING_CONTACT ? LARGEST_CONTACT : PPI_SMALL_MESSAGE;
    const enum ppi_read_result result = ppi_channel_read(&session->channel, most, &message);
    if (result == PPI_READ_END)
        fail_socket(session, errno);
    else if (result == PPI_READ_MESSAGE)
        take_message(session, &message);
    ppi_message_free(&message);
}

static void time_out(struct ppi_session *session)
{
    struct ppi_error error = {"the other end did not send its contact"};
    if (session->state == INTERRUPTED)
        ppi_error_set(&error, "its host has not answered for %s",
                      ppi_time_text(2 * patience_of(session)).text);
    else if (session->connector)
        ppi_race_describe(&session->connector->race, &error);
    else if (session->state == CALLING)
        error = session->call->error;
    end(session, PP_ERR_TIMEOUT, error.text);
}

static uint64_t due_at(const struct ppi_session *session)
{
    if (session->state == ENDING || session->state == OPEN)
        return PPI_NEVER;
    if (session->state != CALLING && session->state != INTERRUPTED)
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
                start_connector(session);
            ppi_session_serve(session);
        }
        next = ppi_min(next, due_at(session));
    }
    return next;
}
