/* The actions that this rank registered, and each rank's numbers for them. */
#ifndef PPI_ACTIONS_H
#define PPI_ACTIONS_H

#include <stdbool.h>

#include <parcelport.h>

enum { PPI_MAX_ACTIONS = 1 << 20, PPI_MAX_NAME = 65535 };

/* The library's own actions. Each has this number on every rank, both locally and on the wire, and
 * a row in life_cycle.c. */
enum { PPI_COLLECTIVE, PPI_REPLY, PPI_REQUEST, PPI_OWN_ACTIONS };
#define PPI_NO_HANDLER UINT32_MAX

struct ppi_peer;

struct ppi_action {
    pp_handler handler;
    void *user;
    _Atomic(pp_placer) placer; /* Atomic, as the program may set it while other threads poll. */
    pp_action id;
    _Atomic bool unordered;
    bool is_user;       /* Its parcels show in the counters, and obey max_parcel_size. */
    bool is_awaited;    /* Quiescence counts them. True of all that are the program's. */
    bool is_event;      /* Handling one ends a pp_wait. Else its handler may add to lane->events. */
    bool runs_in_start; /* Else they wait until pp_start is over. */
    const char *name;
    /* Only the action of replies has these two. The first tells whether a call is still pending.
     * The second takes the place of the handler, for a reply that could not be received. */
    bool (*is_wanted)(const pp_port *lane, pp_call_id call);
    void (*on_failure)(struct ppi_peer *peer, pp_call_id call, pp_status status);
    pp_handler traced_handler; /* The real one, while `handler` is trace.c's. */
};

struct ppi_actions {
    struct ppi_action **by_id;
    uint32_t count, capacity;
    void *by_name; /* A tsearch tree. */

    /* Those with a handler, by the number that they have on the wire: the library's, and from
     * pp_start on, the rest in the order of their names. */
    struct ppi_action **by_number;
    uint32_t numbered;

    /* For each distinct set of names in the job, `count` numbers by id, or PPI_NO_HANDLER. */
    uint32_t *numbers;
    uint32_t *set_of_rank; /* NULL if all ranks have the same set. */
};

pp_status ppi_actions_init(struct ppi_actions *actions,
                           const struct ppi_action own_actions[PPI_OWN_ACTIONS]);
void ppi_actions_free(struct ppi_actions *actions);

/* What a rank calls our actions, by id. NULL until the job has agreed. */
const uint32_t *ppi_actions_numbers(const struct ppi_actions *actions, int rank);

/* `caller` opens the sentence of a failure. */
pp_status ppi_actions_check(const struct ppi_actions *actions, pp_action action,
                            const char *caller);

#endif
