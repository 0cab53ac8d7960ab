/* The listener's end of a session: answers a request to connect, or to resume. */
#include <errno.h>

#include "assembly/service_session.h"
#include "system/deadline.h"

static void resume(struct ppi_service *service, struct ppi_incoming *incoming,
                   const struct ppi_session_request *request)
{
    const uint32_t number = (uint32_t)request->number & INT32_MAX;
    const struct ppi_key key = ppi_greeting_key_for(&service->token, number);
    struct ppi_connection *connection =
        ppi_proof_equal(request->proof, ppi_resume_proof(&key, &incoming->handshake.transcript))
            ? ppi_connection_find(service->job, (int)number)
            : NULL;
    struct ppi_session *session = connection ? connection->session : NULL;
    if (session && connection->state != PPI_ENDED && !connection->is_caller) {
        ppi_session_close_sockets(session);
        session->channel = ppi_channel_take(&incoming->channel);
        ppi_session_settle(session);
        if (ppi_channel_send_now(&session->channel, PPI_SESSION_ACCEPT, NULL, 0))
            ppi_session_send_unsent(session);
        else
            ppi_session_fail_socket(session, ETIMEDOUT);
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
    struct ppi_session_request request;
    if (!ppi_message_is(message, PPI_SESSION_REQUEST, &request, sizeof request))
        return;
    if (request.number != 0) {
        resume(service, incoming, &request);
        return;
    }
    struct ppi_error error;
    struct ppi_session *session = ppi_session_create(service, "");
    if (!session || ppi_session_add_connection(session, &error) != PP_OK) {
        ppi_listener_refuse(&service->listener, incoming, "%.200s",
                            session ? error.text : "there is no memory for it");
        if (session)
            ppi_session_end(session, PP_ERR_LIMIT, error.text);
        return;
    }
    session->state = PPI_SESSION_AWAITING_CONTACT;
    session->deadline = ppi_deadline_in(service->job->settings.connect_timeout);
    session->transcript = incoming->handshake.transcript;
    session->channel = ppi_channel_take(&incoming->channel);
    if (ppi_channel_send_now(&session->channel, PPI_SESSION_ACCEPT, NULL, 0))
        ppi_session_send_contact(session, &service->offered);
    else
        ppi_session_fail_socket(session, errno);
}
