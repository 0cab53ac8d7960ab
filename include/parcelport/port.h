/* A port's life: open, register actions, start, communicate, close. */
#ifndef PARCELPORT_PORT_H
#define PARCELPORT_PORT_H

#include <stddef.h>
#include <stdint.h>

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One rank's end of a job, or one lane of it. A process may hold several.
 * The manual's api.md says which thread may make each call. */
typedef struct pp_port pp_port;

/* Local to this process, and valid from pp_register on. */
typedef uint32_t pp_action;

typedef struct pp_chunk {
    const void *data;
    size_t size;
} pp_chunk;

/* The library allocates it, so it may grow at the end. Ranks are never reused, and a later opt-in
 * may bring sources beyond pp_size. */
typedef struct pp_parcel {
    pp_status status; /* Always PP_OK, except for a reply or a placed parcel that failed. */
    int source;
    pp_action action;
    const void *data; /* The body, aligned to 8 bytes. */
    size_t size;
    const pp_chunk *chunks;
    size_t chunk_count;
    void *context; /* What the placer left for the handler, else NULL. */
} pp_parcel;

/* Callbacks run only inside pp_progress, pp_wait and the calls that block, or on a progress thread:
 * one at a time on a lane, never nested. `port` is that lane. They may send and post, on any lane.
 * Their thread may not block: pp_progress does nothing there, and pp_wait, pp_arm, pp_flush,
 * pp_withdraw, pp_start, pp_close and the collectives return PP_ERR_STATE. */
typedef void (*pp_handler)(pp_port *port, const pp_parcel *parcel, void *user);

/* `settings` is NULL or "key=value key=value". It beats PP_KEY in the environment, which beats
 * the file PP_CONFIG_FILE. Contacts no launcher and no peer. On failure *port is NULL. */
PP_API pp_status pp_open(const char *settings, pp_port **port);

/* Before pp_start. Ranks agree on actions by name, whatever each registers and in whatever order.
 * A NULL handler names an action that this rank only sends. The name is copied. */
PP_API pp_status pp_register(pp_port *port, const char *name, pp_handler handler, void *user,
                             pp_action *action);

/* Exchanges addresses, then passes the registration barrier. Runs no handler, but starts the
 * progress threads, which may run one at once. With no launcher at all, the job is this one
 * process. After a failure, the port can only be closed. */
PP_API pp_status pp_start(pp_port *port);

/* The same, for a program that already has a job (MPI, say) and lends its allgather, which is
 * trusted with the secret. Launcher variables are ignored. `exchange` runs only inside this call,
 * on this thread, as often and with the same sizes on every rank, even one that fails. The one
 * exception is a rank of a job of more than 64 that has no memory left for `everyones`. */
typedef pp_status (*pp_exchange)(const void *mine, void *everyones, size_t size, void *user);
PP_API pp_status pp_start_with(pp_port *port, int rank, int size, pp_exchange exchange, void *user);

/* Both are -1 until the port has started. */
PP_API int pp_rank(const pp_port *port);
PP_API int pp_size(const pp_port *port);

/* With `lanes=N`, N handles that share no lock; lane 0 is the port itself. What is sent on lane k
 * arrives on lane k. One thread at a time uses a lane, unless `threads=multi` or there are
 * progress threads. NULL if there is no such lane. */
PP_API pp_port *pp_lane(pp_port *port, int index);
PP_API int pp_lane_count(const pp_port *port);

/* A callback, in which pp_last_error says what became of the rank. */
typedef void (*pp_loss_handler)(pp_port *port, int rank, void *user);
/* The handler runs once for each lost rank, on lane 0, even for one that was lost before it was
 * set. From then on whatever needs that rank, collectives included, gets PP_ERR_PEER_LOST on every
 * lane. The other ranks can still reach each other. NULL sets none. */
PP_API void pp_on_peer_lost(pp_port *port, pp_loss_handler handler, void *user);

/* Collective once started, local before. Quiesces among the ranks still alive, and cancels
 * unanswered calls. Then it frees the port with all its lanes, kept parcels, regions and pp_alloc
 * memory, whatever it returns: PP_ERR_PEER_LOST says only that a rank was missing, and failures
 * with no `done` are reported as by pp_quiesce. Inside a callback it refuses, and frees nothing.
 * The program's other threads must be done with the port. Accepts NULL. */
PP_API pp_status pp_close(pp_port *port);

/* Ends every rank of the job, with this exit code. Does not return. The port may be NULL. */
PP_API void pp_abort(pp_port *port, int exit_code);

#ifdef __cplusplus
}
#endif
#endif
