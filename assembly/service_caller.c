/* The caller's end of a session: finds the listener, and gives pp_connect its result. */
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "assembly/service_session.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/work_item.h"
#include "system/clock.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/host_list.h"

enum { MOST_ADDRESSES = 32 };

/* ---- The result of pp_connect ---- */

void ppi_caller_announce(pp_port *lane, int number, void *user)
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

void ppi_caller_fail(struct ppi_connect_call *call, pp_status status)
{
    call->status = status;
    call->failure = (struct ppi_work_item){.run = run_failure};
    ppi_work_item_post(call->lane, &call->failure);
}

/* ---- Connecting ---- */

static int complete_request(void *user, const struct ppi_connector_attempt *attempt, void *body)
{
    struct ppi_session *session = user;
    session->transcript = attempt->handshake.transcript;
    if (session->state != PPI_SESSION_INTERRUPTED)
        return 0;
    const struct ppi_remote_port *remote = &session->connection->remote;
    const struct ppi_session_request request = {
        remote->number, ppi_resume_proof(remote->key, &session->transcript)};
    memcpy(body, &request, sizeof request);
    return 0;
}

static void drop_lookup(struct ppi_session *session)
{
    /* The look-up's thread may keep the descriptor open for long. */
    if (session->lookup)
        epoll_ctl(session->service->epoll_fd, EPOLL_CTL_DEL, session->lookup->fd, NULL);
    ppi_lookup_drop(session->lookup);
    session->lookup = NULL;
}

void ppi_caller_stop(struct ppi_session *session)
{
    drop_lookup(session);
    ppi_connector_free(session->connector);
    session->connector = NULL;
}

static void start_connector(struct ppi_session *session)
{
    static const struct ppi_race_policy policy = {.stagger = 50 * PPI_MILLISECOND,
                                                  .connected_stagger = 500 * PPI_MILLISECOND,
                                                  .connect_timeout = 2 * PPI_SECOND,
                                                  .retries = PPI_NOT_LISTENING,
                                                  .longest_backoff = 200 * PPI_MILLISECOND};
    const struct ppi_connector_config config = {.policy = &policy,
                                                .credentials = &session->service->credentials,
                                                .request = {PPI_SESSION_REQUEST,
                                                            &(struct ppi_session_request){0},
                                                            sizeof(struct ppi_session_request)},
                                                .answer = {PPI_SESSION_ACCEPT, session, 0},
                                                .before_request = complete_request,
                                                .user = session,
                                                .epoll = ppi_session_target(session)};
    session->connector = ppi_connector_new(&config, MOST_ADDRESSES, ppi_clock_now());
    if (!session->connector) {
        ppi_session_end(session, PP_ERR_MEMORY, "out of memory for a connection");
        return;
    }
    struct ppi_host_entry entry;
    for (const char *list = session->address; ppi_host_list_next(&list, &entry);)
        if (entry.is_literal)
            ppi_connector_add(session->connector, ppi_endpoint_make(entry.ip, entry.port), false);
    const struct ppi_lookup *lookup = session->lookup;
    for (size_t i = 0; lookup && i < lookup->count; i++)
        ppi_connector_add(session->connector, lookup->addresses[i], false);
    const int error = lookup ? lookup->error : 0;
    drop_lookup(session);
    /* A name may come to exist together with its listener. */
    if (session->connector->count == 0)
        ppi_session_end(session, PP_AGAIN, error ? gai_strerror(error) : "it has no address");
}

void ppi_caller_start(struct ppi_session *session)
{
    if (!ppi_host_list_has_name(session->address)) {
        start_connector(session);
        return;
    }
    session->lookup = ppi_lookup_begin(session->address, session->deadline);
    if (!session->lookup ||
        !ppi_epoll_add(session->service->epoll_fd, session->lookup->fd, session))
        ppi_session_end(session, PP_AGAIN, ppi_errno_text(errno).text);
}

void ppi_caller_advance(struct ppi_session *session)
{
    if (session->lookup && session->lookup->is_done)
        start_connector(session);
    if (!session->connector)
        return;
    const struct ppi_race *race = &session->connector->race;
    const enum ppi_race_state state =
        ppi_connector_advance(session->connector, ppi_clock_now(), &session->channel);
    struct ppi_error error;
    if (state == PPI_RACE_WON) {
        ppi_caller_stop(session);
        if (session->state == PPI_SESSION_INTERRUPTED)
            ppi_session_settle(session);
        else
            session->state = PPI_SESSION_AWAITING_CONTACT;
        ppi_session_send_unsent(session);
    } else if (*session->connector->refusal) {
        ppi_error_set(&error, "the listener turned this process away: %s",
                      session->connector->refusal);
        ppi_session_end(session, PP_ERR_REFUSED, error.text);
    } else if (session->call && ppi_race_has_error(race, EREMOTEIO)) {
        ppi_session_end(session, PP_ERR_REFUSED, "the listener has too many open files");
    } else if (state == PPI_RACE_LOST) {
        ppi_race_describe(race, &error);
        ppi_session_end(session, PP_ERR_REFUSED, error.text);
    }
}

void ppi_caller_begin(struct ppi_service *service, struct ppi_connect_call *call, uint64_t pause)
{
    struct ppi_session *session = ppi_session_create(service, call->address);
    if (!session) {
        ppi_caller_fail(call, ppi_out_of_memory_with(&call->error, "a connection"));
        return;
    }
    call->status = PP_AGAIN;
    session->call = call;
    session->deadline = call->deadline;
    session->retry_at = ppi_deadline_in(pause);
}
