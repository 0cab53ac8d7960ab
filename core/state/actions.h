/* The actions that this rank registered, and each rank's numbers for them. */
#pragma once

#include <stdbool.h>

#include <parcelport.h>

enum { PPI_MAX_ACTIONS = 1 << 20, PPI_MAX_NAME = 65535 };

/* The library's own actions. Each has the same number on every rank, both locally and on the wire.
 * core/engine/life_cycle.c defines them. */
enum { PPI_COLLECTIVE, PPI_REPLY, PPI_REQUEST, PPI_OWN_ACTIONS };
#define PPI_NO_HANDLER UINT32_MAX

struct ppi_peer;

struct ppi_action {
    pp_handler handler;
    void *user;
    pp_run_handler run_handler; /* May be NULL. */
    _Atomic(pp_placer) placer;  /* The program may set it while other threads poll. */
    pp_action id;
    _Atomic bool unordered;
    /* The options of the replies to this action's calls. */
    _Atomic bool has_unordered_replies;
    _Atomic(pp_placer) reply_placer;
    bool is_user;       /* Its parcels show in the counters, and obey max_parcel_size. */
    bool is_queued;     /* Its handlers are those of the queue. */
    bool is_awaited;    /* Quiescence counts its parcels. `is_user` implies this. */
    bool is_event;      /* Handling a parcel ends a pp_wait. Else the handler may count an event. */
    bool runs_in_start; /* Its parcels need not wait for the end of pp_start. */
    bool places_only_offers; /* The handler reads an eager parcel's chunks where they lie. */
    const char *name;
    /* Only PPI_REPLY has these functions. `is_wanted` tells whether a call is still pending.
     * `on_failure` runs in place of the handler, for a reply that could not be received. `for_call`
     * returns the variant of the action that the reply to this call is received as. */
    const struct ppi_action *(*for_call)(const struct ppi_peer *peer, pp_call_id call);
    bool (*is_wanted)(const pp_port *lane, pp_call_id call);
    void (*on_failure)(struct ppi_peer *peer, pp_call_id call, pp_status status);
    pp_handler traced_handler; /* The real handler, while `handler` is a tracing wrapper. */
};

struct ppi_actions {
    struct ppi_action **by_id;
    uint32_t count;
    void *by_name; /* A tsearch tree of the program's names. */

    /* The actions that have a handler, indexed by their number on the wire. The library's come
     * first. pp_start adds the program's, in the order of their names. */
    struct ppi_action **by_number;
    uint32_t numbered;

    /* One row for each distinct set of names in the job. A row maps each of our `count` ids to the
     * number that the ranks with that set use, or to PPI_NO_HANDLER. */
    uint32_t *numbers;
    uint32_t *set_of_rank; /* Each rank's row, or NULL if all ranks have the same set. */

    struct ppi_action replies[2][2]; /* The variants of PPI_REPLY: unordered, and with a placer. */
};

pp_status ppi_actions_init(struct ppi_actions *actions,
                           const struct ppi_action own_actions[PPI_OWN_ACTIONS]);
void ppi_actions_free(struct ppi_actions *actions);

/* Registers an action of the program's. The error message opens with `caller`. */
pp_status ppi_actions_register(pp_port *port, struct ppi_action prototype, const char *caller,
                               pp_action *action);

/* Returns the rank's number for each of our action ids, or NULL before the registration barrier. */
const uint32_t *ppi_actions_numbers(const struct ppi_actions *actions, int rank);

/* Checks that pp_register gave out `action`. The error message opens with `caller`. */
pp_status ppi_actions_check(const struct ppi_actions *actions, pp_action action,
                            const char *caller);
/* The same, for a port that may be NULL. */
pp_status ppi_actions_check_option(const pp_port *port, pp_action action, const char *caller);
