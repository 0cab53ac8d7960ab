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
#pragma once

#include "assembly/service.h"
#include "providers/common/greeting.h"
#include "system/net/lookup.h"

enum {
    PPI_SESSION_REQUEST = PPI_FIRST_USER_MESSAGE,
    PPI_SESSION_ACCEPT,
    PPI_SESSION_CONTACT,
    PPI_SESSION_READY,
    PPI_SESSION_BYE
};

struct ppi_session_request {
    uint64_t number; /* 0, or the listener's number for the caller that wants to resume. */
    struct ppi_proof proof;
};
static_assert(sizeof(struct ppi_session_request) == 24, "wire format");

struct ppi_session {
    struct ppi_list node; /* On the service's `open` or `unsettled` list. */
    struct ppi_list ended_node;
    struct ppi_service *service;
    enum {
        PPI_SESSION_CALLING,
        PPI_SESSION_AWAITING_CONTACT,
        PPI_SESSION_AWAITING_READY,
        PPI_SESSION_OPEN,
        PPI_SESSION_INTERRUPTED,
        PPI_SESSION_ENDING
    } state;
    uint64_t deadline, retry_at;
    struct ppi_connector *connector; /* The caller's, while it is CALLING or INTERRUPTED. */
    struct ppi_lookup *lookup;       /* Comes before the connector, if the address has a name. */
    struct ppi_channel channel;
    struct ppi_transcript transcript;
    struct ppi_message_header *unsent; /* The contact that is being sent. */
    size_t sent;
    struct ppi_connection *connection;
    struct ppi_connect_call *call; /* Until the connection is open. */
    char address[];                /* Empty at the listener. */
};

static inline struct ppi_epoll_target ppi_session_target(struct ppi_session *session)
{
    return (struct ppi_epoll_target){session->service->epoll_fd, session};
}

static inline struct ppi_proof ppi_resume_proof(const void *key,
                                                const struct ppi_transcript *transcript)
{
    return ppi_prove(key, PPI_CONNECTOR, transcript);
}

/* ---- service_session.c ---- */

/* Returns NULL if memory has run out. */
struct ppi_session *ppi_session_create(struct ppi_service *service, const char *address);
void ppi_session_close_sockets(struct ppi_session *session);
/* A call of pp_connect fails with `status`, or with PP_AGAIN makes another attempt. */
void ppi_session_end(struct ppi_session *session, pp_status status, const char *reason);
/* Ends the session, or leaves it to be resumed, as the errno allows. */
void ppi_session_fail_socket(struct ppi_session *session, int error);
/* Sends as much of the contact as has room. Returns false if the session has ended. */
bool ppi_session_send_unsent(struct ppi_session *session);
/* Makes the session open, after which it needs no timer. */
void ppi_session_settle(struct ppi_session *session);
void ppi_session_send_contact(struct ppi_session *session, const struct ppi_rail_choice *choice);
pp_status ppi_session_add_connection(struct ppi_session *session, struct ppi_error *error);

/* ---- service_caller.c ---- */

/* Begins to look the address up, or to connect to it. */
void ppi_caller_start(struct ppi_session *session);
/* Acts on the session's look-up or connector, if it has one. */
void ppi_caller_advance(struct ppi_session *session);
/* Frees the look-up and the connector. */
void ppi_caller_stop(struct ppi_session *session);
/* These two end a call of pp_connect. The first is the connect handler of its connection. */
void ppi_caller_announce(pp_port *lane, int number, void *user);
void ppi_caller_fail(struct ppi_connect_call *call, pp_status status);
