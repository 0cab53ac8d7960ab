/* The service: the second source of peers, beside the address exchange.
 *
 * A port gets a service when it first listens or connects. The service's thread keeps a session
 * with each connected peer: a plain TCP connection on which the two ends authenticate, exchange
 * their contacts, and later notice each other's end. Parcels travel on service rails, which are
 * apart from the job's rails, so that a connected peer shares no key and no memory with the ranks.
 *
 *   service_api.c      pp_listen, pp_address and pp_connect
 *   service.c          the thread
 *   service_session.c  the protocol of a session, with service_caller.c and service_listener.c
 *   service_contact.c  the contact, which tells a peer how to reach this port
 *   service_rails.c    the service rails */
#pragma once

#include "core/engine/roster.h"
#include "core/link/connection.h"
#include "system/net/connector.h"
#include "system/net/listener.h"
#include "system/worker.h"

/* How many callers may be in the middle of their handshake. */
enum { PPI_SERVICE_BACKLOG = 64 };

/* This port's service rails of one provider. The table's `contact` is this port's whole entry. */
struct ppi_service_rails {
    struct ppi_address_table table;
    bool is_on_loopback; /* The rails reach only this host. */
};

/* The rails that a contact describes, the best first. */
struct ppi_rail_choice {
    const struct ppi_service_rails *all[PPI_MAX_PROVIDERS];
    int count;
};

/* A call of pp_connect whose `done` has yet to run. */
struct ppi_connect_call {
    struct ppi_list node;
    struct ppi_work_item failure;
    pp_port *lane;
    uint64_t deadline;
    int timeout_ms;
    int *peer;
    pp_done done;
    pp_status status;
    struct ppi_error error; /* Why the last attempt failed. */
    char address[];
};

struct ppi_service {
    struct ppi_job *job;
    struct ppi_worker worker;
    int epoll_fd, wake_fd;
    struct ppi_credentials credentials;
    struct ppi_key token; /* The key of each connected peer is derived from this. */
    struct ppi_roster roster;
    char *_Atomic address;

    /* What other threads leave for the service's thread. Nothing is called under this lock. */
    pthread_mutex_t queue_lock;
    struct ppi_list calls, ended;

    /* The thread holds this lock unless it sleeps, and it guards the rest. */
    pthread_mutex_t lock;
    struct ppi_list open, unsettled; /* The sessions that need no timer, and those that do. */
    struct ppi_listener listener;
    pp_connect_handler on_connect;
    void *user;
    struct ppi_service_rails rails[2 * PPI_MAX_PROVIDERS];
    int rails_count;
    struct ppi_rail_choice offered; /* To callers. */
};

/* ---- service.c. The last three are the steps of pp_close, and accept a port with no service. ----
 */

/* Starts the port's service, unless it has one. */
pp_status ppi_service_get(struct ppi_job *job, struct ppi_service **service);
/* Closes the listener, and cancels the calls of pp_connect. */
void ppi_service_stop_connecting(struct ppi_job *job);
/* Follows ppi_job_close, which has ended every connection. */
void ppi_service_stop(struct ppi_service *service);
/* Follows ppi_job_free. */
void ppi_service_free(struct ppi_service *service);

/* ---- Sessions ---- */

struct ppi_session;

/* Takes over the call, and makes its next attempt after the pause. */
void ppi_caller_begin(struct ppi_service *service, struct ppi_connect_call *call, uint64_t pause);
/* The handler of the service's listener. `user` is the service. */
void ppi_session_answer(void *user, struct ppi_incoming *incoming,
                        const struct ppi_message *message);
/* Acts on whatever has happened on the session's sockets. */
void ppi_session_serve(struct ppi_session *session);
/* Serves the unsettled sessions whose time has come. Returns when that is next needed. */
uint64_t ppi_sessions_run_timers(struct ppi_service *service);
/* The `note_end` of the job's connections. The session is closed by ppi_sessions_close_ended. */
void ppi_session_note_end(struct ppi_connection *connection);
void ppi_sessions_close_ended(struct ppi_service *service);
/* Ends the sessions that have not opened their connection. */
void ppi_sessions_cancel(struct ppi_service *service);

/* ---- service_contact.c ---- */

/* Returns the message, from malloc, or NULL. The connection's key travels XORed with `mask`. */
struct ppi_message_header *ppi_contact_write(const struct ppi_service *service,
                                             const struct ppi_connection *connection,
                                             const struct ppi_rail_choice *choice,
                                             const struct ppi_key *mask);
/* Fills in the connection's `remote`, and tells which rails the two ends have in common. A caller
 * opens rails as it needs them. Sets the thread's last error on failure. */
pp_status ppi_contact_read(struct ppi_service *service, struct ppi_connection *connection,
                           pp_chunk contact, const struct ppi_key *mask,
                           struct ppi_rail_choice *choice);

/* ---- service_rails.c ---- */

/* Returns NULL if these rails have not been opened. */
const struct ppi_service_rails *ppi_service_rails_find(const struct ppi_service *service,
                                                       int provider, bool is_on_loopback);
/* Opens the rails unless they are open. The table has no rail if the settings or the host lack the
 * provider. */
pp_status ppi_service_rails_open(struct ppi_service *service, int provider, bool is_on_loopback,
                                 const struct ppi_service_rails **rails);
/* Opens all that a caller may need, and lists them in `offered`. */
pp_status ppi_service_rails_offer(struct ppi_service *service, bool is_on_loopback);
