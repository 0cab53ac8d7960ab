/* A connection: what this port knows of one connected peer, which is a process outside the job.
 *
 * A connection is to a connected peer what the address tables and the roster are to a rank. Each
 * lane makes an ordinary struct ppi_peer from it on first use. Any thread may call the functions
 * here, and core/engine/connected_peers.c then does each lane's share of the work. */
#pragma once

#include "core/state/job.h"

/*   NEGOTIATING ---> CONNECTED --- pp_disconnect or pp_close ---> LEAVING ---> ENDED
 *        |               |                                                       ^
 *        +---------------+------------------- a failure -------------------------+
 */
enum ppi_connection_state { PPI_NEGOTIATING, PPI_CONNECTED, PPI_LEAVING, PPI_ENDED };

#define PPI_HAS_DISCONNECTED "it has disconnected, or has closed its port"

/* What the other end has said of itself. */
struct ppi_remote_port {
    uint64_t job; /* Its job's id. With `rank`, this names the owner of its regions. */
    uint32_t rank;
    uint32_t number; /* Its number for this port. */
    int lane_count;
    uint8_t key[PPI_KEY_SIZE]; /* What this port proves itself with on a link. */
    uint32_t *action_numbers;  /* As a row of struct ppi_actions. From malloc. */
    /* For each provider that both ends use: our service rails, and its entry as the only one. The
     * array is from malloc. */
    struct ppi_address_table *tables;
    int table_count;
};

/* One lane's part in a connection. */
struct ppi_connection_lane {
    struct ppi_connection *connection;
    /* These two are under the lock of the job's connections. An involved lane holds a reference,
     * and hears of each change through `item`. */
    bool is_involved, is_notified;
    /* The rest is under the lane's lock. */
    enum { PPI_NO_PEERS, PPI_SENDING, PPI_DELIVERED, PPI_LINKS_CLOSED } stage;
    struct ppi_list peers;
    unsigned checks;
    uint64_t ended_at; /* When the lane learnt that the connection has ended, or 0. */
    struct ppi_work_item item;
    struct ppi_timer timer;
};

/* A call of pp_disconnect whose `done` has yet to run. */
struct ppi_disconnect {
    struct ppi_list node;
    const pp_port *lane;
    pp_done done;
};

struct ppi_connection {
    struct ppi_entry entry, owner_entry;
    struct ppi_job *job;
    int number;
    bool is_caller; /* This end called pp_connect. */
    void *session;  /* assembly/ owns this. */

    /* These do not change once the state is PPI_CONNECTED. `announce` tells the program of the
     * peer, on `announcing_lane`, and none of the peer's parcels is handled before that. */
    struct ppi_remote_port remote;
    pp_port *announcing_lane;
    pp_connect_handler announce;
    void *user;

    /* The rest changes under the lock of the job's connections. */
    _Atomic enum ppi_connection_state state;
    bool is_owner; /* Its `owner_entry` is in the table. */
    atomic_bool is_announced;
    atomic_bool is_dismissed;  /* The program has asked for the end, so it is told of no loss. */
    atomic_bool is_loss_due;   /* Lane 0 has yet to call the loss handler. */
    _Atomic uint64_t deadline; /* When a connection that is leaving is cut off. */
    atomic_int sending_lanes;  /* The lanes at the stage PPI_SENDING. */
    atomic_int linked_lanes;   /* The lanes at that stage or at PPI_DELIVERED. */
    struct ppi_list disconnects;
    char *reason; /* Why it has ended. */
    unsigned references;

    struct ppi_connection_lane lanes[];
};

/* `review` becomes the `run` of each lane's work item. */
void ppi_connections_init(struct ppi_connections *connections,
                          void (*review)(pp_port *lane, struct ppi_work_item *item));
/* Sets the function that is told of each connection that ends. It must take no lock that is held
 * around a call into this file. */
static inline void ppi_connections_watch(struct ppi_connections *connections,
                                         void (*note_end)(struct ppi_connection *connection))
{
    connections->note_end = note_end;
}
/* Frees the connections that are left, whoever refers to them. */
void ppi_connections_free(struct ppi_connections *connections);

/* Takes the next number, and gives the caller a reference. Fails at `max_peers`. */
pp_status ppi_connection_create(struct ppi_job *job, bool is_caller, struct ppi_connection **made,
                                struct ppi_error *error);
/* Makes the peer known to the lanes, once `remote` is filled in. `announce` may be NULL. */
void ppi_connection_open(struct ppi_connection *connection, pp_port *lane,
                         pp_connect_handler announce, void *user);
/* Ends the connection, unless it has ended already. */
void ppi_connection_end(struct ppi_connection *connection, const char *reason);
void ppi_connection_release(struct ppi_connection *connection);
const char *ppi_connection_reason(const struct ppi_connection *connection);

/* Gives another rank of the job a connection, unless it has one, for ppi_connection_leave to end.
 * Returns false if memory has run out. */
bool ppi_connection_to_rank(struct ppi_job *job, int rank);

static inline bool ppi_is_of_rank(const struct ppi_connection *connection)
{
    return connection->number < connection->job->size;
}

/* Has the lanes deliver what they have for the peer until the deadline, and then end the
 * connection. `request` may be NULL. Returns false if that number is no longer in use. */
bool ppi_connection_leave(struct ppi_job *job, int number, uint64_t deadline,
                          struct ppi_disconnect *request);
/* ppi_connection_leave for every connection. */
void ppi_connections_leave_all(struct ppi_job *job, uint64_t deadline);
/* How many connections have not ended. */
static inline int ppi_connection_count(const struct ppi_job *job)
{
    return job->connections.count;
}

static inline void ppi_connections_note_undelivered(struct ppi_job *job)
{
    job->connections.has_given_up = true;
}

/* Whether a lane has given up on delivering since the last call. */
static inline bool ppi_connections_take_undelivered(struct ppi_job *job)
{
    return atomic_exchange(&job->connections.has_given_up, false);
}

/* The ranks, and the connected peers that there have ever been. */
static inline int ppi_numbers_given(const struct ppi_job *job)
{
    return job->size + job->connections.created;
}

/* Whether the number was ever given to a connected peer. */
static inline bool ppi_was_connected(const struct ppi_job *job, int number)
{
    return number >= job->size && number < ppi_numbers_given(job);
}

/* Returns the connection with a reference, or NULL unless it is open or has been. */
struct ppi_connection *ppi_connection_find(struct ppi_job *job, int number);
/* Returns the number of the connected peer that is that rank of that job, or -1. */
int ppi_connection_to_owner(struct ppi_job *job, uint64_t owners_job, uint32_t rank);
/* Fails the program's call to a peer that is no longer connected. */
pp_status ppi_connection_fail(struct ppi_job *job, int number);

/* ---- For the lanes. The caller holds the lane's lock. ---- */

/* Moves the lane to the stage PPI_SENDING, so that it may make a peer. Returns false unless the
 * state is PPI_CONNECTED. */
bool ppi_connection_join(struct ppi_connection_lane *part);
/* Moves the lane on to a later stage, if it has peers and is not there yet. */
void ppi_connection_note_delivered(struct ppi_connection_lane *part);
void ppi_connection_note_links_closed(struct ppi_connection_lane *part);
void ppi_connection_note_announced(struct ppi_connection *connection);
/* The lane's work item has begun to run. */
void ppi_connection_note_review(struct ppi_connection_lane *part);
/* Returns the lane's oldest call of pp_disconnect, which the caller frees, or NULL. */
struct ppi_disconnect *ppi_connection_take_disconnect(struct ppi_connection_lane *part);
bool ppi_connection_has_disconnect(struct ppi_connection_lane *part);
/* Drops the lane's reference, unless its work item is about to run again. */
void ppi_connection_retire(struct ppi_connection_lane *part);
