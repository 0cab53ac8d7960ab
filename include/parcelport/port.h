/* A port's life: open, register actions, start, communicate, close. */
#ifndef PARCELPORT_PORT_H
#define PARCELPORT_PORT_H

#include <stddef.h>
#include <stdint.h>

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A port is one rank's end of a job. The same type stands for each lane of a port. A process may
 * hold several ports. The manual's api.md says which thread may make each call. */
typedef struct pp_port pp_port;

/* Identifies an action. The value is local to this process, and is valid from pp_register on. */
typedef uint32_t pp_action;

typedef struct pp_chunk {
    const void *data;
    size_t size;
} pp_chunk;

/* The library allocates every pp_parcel, so later releases may add fields at the end. Rank numbers
 * are never reused. A source from pp_size on is a connected peer: see service.h. */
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

/* Handles a parcel. These rules hold for handlers and for every other callback.
 *
 * Callbacks run only inside pp_progress, pp_wait and the calls that block, or on a progress thread.
 * The callbacks of a lane run one at a time and never nest, and `port` is that lane. A callback may
 * send and post on any lane.
 *
 * A callback may not block. Inside a callback, pp_progress does nothing, and pp_wait, pp_arm,
 * pp_flush, pp_withdraw, pp_start, pp_close, pp_leave, pp_listen, pp_group_shrink and the blocking
 * collectives return PP_ERR_STATE. */
typedef void (*pp_handler)(pp_port *port, const pp_parcel *parcel, void *user);

/* Makes a port, without contacting any launcher or peer. `settings` is NULL or "key=value
 * key=value". It overrides PP_KEY in the environment, which overrides the file that PP_CONFIG_FILE
 * names. On failure, *port is NULL. */
PP_API pp_status pp_open(const char *settings, pp_port **port);

/* Registers an action. Call this before pp_start. Ranks identify actions by name, so each rank may
 * register different actions, in any order. A NULL handler names an action that this rank only
 * sends to. The name is copied. */
PP_API pp_status pp_register(pp_port *port, const char *name, pp_handler handler, void *user,
                             pp_action *action);

/* Joins the job: the ranks exchange addresses, and then pass the registration barrier. pp_start
 * runs no handler itself, but it starts the progress threads, which may run a handler at once. With
 * no launcher, the job is this one process. After a failure, the port can only be closed. */
PP_API pp_status pp_start(pp_port *port);

/* pp_start_with is pp_start for a program that already has a job, such as an MPI job. `exchange` is
 * the program's allgather, and is trusted with the job's secret. Launcher variables are ignored.
 *
 * `exchange` runs only inside pp_start_with, on the calling thread. Every rank calls it equally
 * often and with the same sizes, even a rank whose start fails. The one exception is a rank that
 * has no memory left for `everyones`, in a job of more than 64 ranks. */
typedef pp_status (*pp_exchange)(const void *mine, void *everyones, size_t size, void *user);
PP_API pp_status pp_start_with(pp_port *port, int rank, int size, pp_exchange exchange, void *user);

/* This process's rank, and the number of ranks. Both are -1 until the port has started. */
PP_API int pp_rank(const pp_port *port);
PP_API int pp_size(const pp_port *port);

/* With `lanes=N`, a port has N lanes, which share no lock. Lane 0 is the port itself. What is sent
 * on lane k arrives on lane k. Only one thread at a time may use a lane, unless `threads=multi` is
 * set or there are progress threads. pp_lane returns NULL if there is no such lane. */
PP_API pp_port *pp_lane(pp_port *port, int index);
PP_API int pp_lane_count(const pp_port *port);

/* A callback for a lost rank. Inside it, pp_last_error says what happened to the rank. */
typedef void (*pp_loss_handler)(pp_port *port, int rank, void *user);
/* Sets the loss handler, or with NULL removes it. The handler runs once for each lost rank, on lane
 * 0, even for a rank that was lost before the handler was set. From then on, any operation that
 * needs that rank gets PP_ERR_PEER_LOST, on every lane. That includes collectives. The other ranks
 * can still reach each other. The handler may not run for a loss that this rank learns of only in
 * pp_close. */
PP_API void pp_on_peer_lost(pp_port *port, pp_loss_handler handler, void *user);

/* Leaves the job, and frees the port. This is collective once the port has started, and local
 * before that. The program's other threads must have finished using the port. Accepts NULL.
 *
 * pp_close quiesces among the surviving ranks, and cancels unanswered calls. It then frees the port
 * with all its lanes, kept parcels, regions and pp_alloc memory, whatever status it returns.
 * PP_ERR_PEER_LOST means only that a rank was missing. Failures with no `done` are reported as by
 * pp_quiesce, in preference to PP_ERR_PEER_LOST.
 *
 * Inside a callback, pp_close fails and frees nothing. */
PP_API pp_status pp_close(pp_port *port);

/* pp_close for this rank alone. It delivers what this rank has sent until the timeout, and does not
 * wait for the other ranks to close. Their loss handlers run, where pp_last_error says that this
 * rank left. Under pprun, leaving is no failure.
 *
 * Returns PP_ERR_TIMEOUT if something was not delivered. The port is freed in that case too. */
PP_API pp_status pp_leave(pp_port *port, int timeout_ms);

/* Ends the lane's pp_start, pp_flush, pp_quiesce, blocking collective, pp_group_shrink, pp_close or
 * pp_leave with PP_ERR_CANCELED, if one is under way. It has no effect on later calls. Safe from
 * any thread, and in a signal handler, until pp_close or pp_leave has returned.
 *
 * After an interrupted collective or pp_quiesce, the lane's collectives fail on every rank, as
 * after a loss. A large collective first waits for the transfers that are using its memory. An
 * interrupted pp_close ends as pp_leave does with no time. */
PP_API void pp_interrupt(pp_port *port);

/* Ends every rank of the job, with this exit code. Does not return. The port may be NULL. */
PP_API void pp_abort(pp_port *port, int exit_code);

#ifdef __cplusplus
}
#endif
#endif
