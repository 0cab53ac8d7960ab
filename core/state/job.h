/* This rank's view of the job, and its lanes. The API's pp_port is one lane. */
#ifndef PPI_JOB_H
#define PPI_JOB_H

#include <pthread.h>
#include <stdatomic.h>

#include <parcelport.h>

#include "base/heap.h"
#include "base/list.h"
#include "base/pool.h"
#include "base/settings/settings.h"
#include "base/table.h"
#include "base/timer.h"
#include "core/interfaces/provider.h"
#include "core/interfaces/waiter.h"
#include "core/link/routes/address_table.h"
#include "core/state/actions.h"
#include "core/state/records/background.h"
#include "core/state/records/collectives.h"
#include "core/state/records/memory.h"
#include "core/state/threads/biased_lock.h"

/* Only verbs and tcp have more than one. */
enum { PPI_MAX_RAILS = PPI_MAX_PROVIDERS + 2 * (PPI_MAX_NICS - 1) };

enum ppi_phase { PPI_OPEN, PPI_STARTING, PPI_RUNNING, PPI_CLOSING, PPI_FAILED };

enum ppi_counter {
    PPI_PARCELS_SENT,
    PPI_PARCELS_HANDLED,
    PPI_OWN_SENT, /* These two are of the library's own parcels that quiescence waits for. */
    PPI_OWN_HANDLED,
    PPI_FRAMES_SENT,
    PPI_EXTRA_COST, /* What those cost beyond one credit each. */
    PPI_CONTROL_FRAMES_SENT,
    PPI_PUSHED_SENT,
    PPI_RENDEZVOUS_SENT,
    PPI_RMA_BYTES,
    PPI_COPIED_BYTES,
    PPI_SIGNALS_IN_CQ_DATA,
    PPI_SIGNALS_IN_FRAMES,
    PPI_SIGNALS_FOLLOWING,
    PPI_LETTERS_SENT,
    PPI_LETTER_BYTES,
    PPI_STRIPES,
    PPI_LINKS,
    PPI_CREDIT_STALLS,
    PPI_FAILOVERS,
    PPI_COUNTERS
};

/* keep.c: a lane's kept parcels, by address. */
struct ppi_kept {
    pthread_mutex_t lock;
    struct ppi_table table;
};

/* budget.c: a lane's share of `receive_budget`. */
struct ppi_budget {
    uint64_t used;
    uint64_t under_way;      /* The part that is not parked, and of no peer that is set aside. */
    struct ppi_list starved; /* Peers that wait for it, oldest first. */
    struct ppi_timer timer;
    unsigned quiet_looks, peers_set_aside;
};

/* backpressure.c: a send that is held back. */
struct ppi_backpressure {
    const struct ppi_peer *cause; /* Or NULL. */
    struct ppi_list spared;       /* Other peers, whose open frames the passes have left alone. */
    struct ppi_timer timer;
};

/* async_error.c: the failures that pp_quiesce or pp_close has yet to report. */
struct ppi_async_error {
    pp_status status; /* Of one of them. */
    const struct ppi_peer *peer;
    uint64_t count;
};

/* pending.c: a lane's calls. */
struct ppi_calls {
    struct ppi_call **table, *spare;
    uint32_t count, capacity;
    uint32_t with_deadline;
};

/* errand.h. It lives inside its owner, who leaves it alone from when it is posted until it runs. */
struct ppi_errand {
    struct ppi_errand *next;
    /* Runs inside a pass, so it may run callbacks. */
    void (*run)(pp_port *lane, struct ppi_errand *errand);
    bool only_sends;
};

/* loss.c: the ranks that are gone. */
struct ppi_losses {
    pthread_mutex_t lock;
    struct ppi_loss *all;
    int rank, size;
    _Atomic uint32_t gone, lost;
    /* Under lane 0's lock. */
    uint32_t told;
    pp_loss_handler handler;
    void *user;
    bool is_leaving; /* This rank is in survivors.c, which others may have finished already. */
};

/* mourning.c: how far a lane has followed them. */
struct ppi_mourning {
    _Atomic uint32_t doomed;
    uint32_t applied, batch_end;
    uint64_t since; /* When the lane began on the batch. */
    unsigned looks;
    atomic_bool is_prompted;
    struct ppi_errand errand;
    struct ppi_timer timer;
};

/* What the lanes share. While they run, they change only what has a lock of its own. */
struct ppi_job {
    struct ppi_settings settings;
    struct ppi_log log;
    _Atomic enum ppi_phase phase; /* Any thread may read counters, even during pp_start. */
    atomic_bool has_warned_of_fallback;
    bool is_in_close; /* From when pp_close is called, which is before the phase says so. */
    bool is_cut_off;  /* It makes no more links, and handles no more parcels. */
    int rank, size;
    struct ppi_actions actions;

    struct ppi_address_table address_tables[PPI_MAX_PROVIDERS]; /* In order of preference. */
    int address_table_count;
    int rail_count; /* Of each lane. */

    uint32_t credit_window;  /* In frames. */
    uint64_t receive_budget; /* For each lane. */
    uint64_t start_deadline;
    int numa_node;         /* For the lanes' memory. -1 leaves that to the system. */
    bool is_multithreaded; /* Several threads may use one lane. */
    bool is_crowded; /* Ranks outnumber their cores, so spinning only keeps a peer from running. */

    /* Kept for the assembly. The core never looks inside. */
    struct ppi_bootstrap *bootstrap;
    struct ppi_pollers *pollers;
    struct ppi_background_thread *background_thread;
    /* NULL, or called on a lane's thread before the program can learn of the loss. It leads every
     * rank to learn of the loss or the absence of one of the two. */
    void (*note_loss)(struct ppi_bootstrap *bootstrap, int peer, bool is_own_fault);
    /* NULL, or has the lifelines find out whether a peer that has stalled is lost. */
    void (*doubt)(struct ppi_bootstrap *bootstrap, int peer);

    pp_port *lanes[PPI_MAX_LANES];
    int lane_count;

    struct ppi_losses losses;
    struct ppi_regions regions;
    struct ppi_heap heap;

    struct ppi_rail_names *rail_names;        /* counters.c. By rail. */
    struct ppi_trace_file *trace_file;        /* NULL unless `trace` is set. */
    void (*tell_of_waits)(const char *lines); /* explain.c */
};

/* sleep.c. The masks are of bells. */
struct ppi_sleepers {
    uint64_t unrung, taken;
    int last_wake_fd;      /* That the waiter has. */
    int spinners;          /* Threads that wait on this lane alone, and are awake. */
    bool have_news;        /* Something happened that one of them may be waiting for. */
    uint64_t latest_alarm; /* Each of them wakes for the lane's timers by then. */
};

/* burst.c: the end of the frame that is being filled for a rank. A run is its last record, while
 * more bodies of that action and size may join it. This is not in the peer, because each pointer
 * that pp_send follows costs it a third more. */
struct ppi_run {
    uint8_t *cursor;
    uint8_t *join_below; /* A body may join while the cursor is. NULL if none may unchecked. */
    size_t size;
    uint32_t stride;
    pp_action action;
};

struct pp_port {
    /* The job's size while parcels may be sent and else 0, so that one test covers both. */
    unsigned reachable;
    unsigned reachable_alone; /* The same, but 0 if the lane is shared. */
    bool is_shared;           /* Several threads of the program may take its lock: see lock.h. */
    uint32_t action_count;    /* Or 0, so that nothing is sent by a fast path: see trace.h. */
    struct ppi_run *runs;     /* By rank. */
    struct ppi_peer **peers;  /* By rank. NULL until there is traffic. */
    _Atomic uint64_t counters[PPI_COUNTERS];

    struct ppi_job *job;
    struct ppi_waiter *waiter;
    int index;

    /* A peer is on at most one of these. Each pass of progress tends both. */
    struct ppi_list attention; /* Has work to do now. */
    struct ppi_list stalled;   /* Waits for room on a link, or for a time. */
    struct ppi_list all_peers;
    struct ppi_list active; /* activity.h */
    struct ppi_list completions;
    struct ppi_errand *_Atomic errands;

    uint64_t burst;     /* Rises with each pause. */
    uint64_t last_send; /* When the burst was last seen to go on, by the waiter's glance. */
    uint64_t passes;    /* Of the program's threads. */
    uint64_t last_tick;
    unsigned reads_this_tick, passes_to_tick, idle_passes;
    bool changes_due; /* The next pass asks the rails about their links. */
    bool timers_due;  /* This pass looks at the timers. */
    bool was_idle;    /* The last pp_wait ran out. */
    int events;       /* In this pass. */

    struct ppi_mutex mutex;
    struct ppi_sleepers sleepers;
    atomic_bool is_polled;
    uint64_t all_events;       /* Of every pass since it was shared. */
    const void *driver_of_all; /* While this thread blocks here, it drives the other lanes too. */
    _Atomic uint64_t wakes;
    uint64_t wakes_seen; /* Unless it is multithreaded: then each seat has its own. */

    const pp_parcel *handling;
    struct ppi_arrival *handling_arrival; /* NULL for a parcel that lies in a frame. */
    pp_call_id handling_call;             /* 0 unless it is a call, neither answered nor kept. */
    struct ppi_kept kept;
    struct ppi_calls calls;
    _Atomic uint64_t relayed_bytes; /* Of replies that were left for other lanes to send. */

    uint64_t backlog;
    uint64_t reply_bytes; /* throttle.c: the sum over its peers. */
    struct ppi_budget budget;
    struct ppi_backpressure backpressure;
    struct ppi_list granted; /* Stripes that peers are to write. */
    uint32_t last_tag;
    unsigned operations; /* Posted to a rail, and not yet reported. */

    struct ppi_mailbox mailbox;
    struct ppi_peer *first_lost;
    struct ppi_mourning mourning;
    struct ppi_async_error async_error;

    /* polling.h. Both end with NULL. */
    struct ppi_rail *polled[PPI_MAX_RAILS + 1];
    struct ppi_rail *linked[PPI_MAX_RAILS + 1]; /* Those that have had a link. */
    int next_linked;
    struct ppi_rail *rails[PPI_MAX_RAILS];
    const struct ppi_rail *proven_rail; /* Where the last search among several pairs ended. */

    struct ppi_trace *trace; /* NULL unless it is traced. */
    struct ppi_wait *waits;  /* wait.c: of the threads that wait on it. */
    bool is_driven_along;    /* This pass is by one that waits on another lane. */
    struct ppi_timer explanation;

    struct ppi_background background;
    struct ppi_lane_memory memory;
    struct ppi_timers timers;
    struct ppi_pool pool;
};

/* The lane on which this thread is making progress. While it is set, the program's code is running
 * in a callback, whichever lane or port it then calls. */
extern _Thread_local pp_port *ppi_running_lane;

/* Each lane still needs its waiter. */
pp_status ppi_job_create(const char *settings, struct ppi_job **created);
/* Takes over one rail for each lane. */
void ppi_job_add_rails(struct ppi_job *job, struct ppi_rail *const *rails);
/* With the rails and their directories in place, passes the registration barrier. */
pp_status ppi_job_start(struct ppi_job *job, int rank, int size);
/* Collective if the job is running. Whatever it returns, the job can then only be freed. */
pp_status ppi_job_close(struct ppi_job *job);
/* Closes every link, and fails what is pending, so that no peer is left waiting for this rank. */
void ppi_job_cut_off(struct ppi_job *job);
/* A job that was started must be closed first. */
void ppi_job_free(struct ppi_job *job);

/* `caller` opens the sentence of a failure. */
pp_status ppi_fail_null_port(const char *caller);
pp_status ppi_require_phase(const pp_port *lane, enum ppi_phase phase, const char *caller);
pp_status ppi_require_no_callback(const char *caller);
/* Running, and not inside a callback. */
pp_status ppi_require_may_block(const pp_port *lane, const char *caller);

/* Only the holder of the lane's lock writes a counter, so adding needs no locked instruction. */
static inline void ppi_add_to_counter(_Atomic uint64_t *value, uint64_t more)
{
    atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + more,
                          memory_order_relaxed);
}

static inline void ppi_count(pp_port *lane, enum ppi_counter counter, uint64_t more)
{
    ppi_add_to_counter(&lane->counters[counter], more);
}

static inline void ppi_count_on_rail(struct ppi_rail *rail, uint64_t bytes)
{
    ppi_add_to_counter(&rail->rma_bytes, bytes);
}

static inline void ppi_count_sent(pp_port *lane, const struct ppi_action *action)
{
    ppi_count(lane, action->is_programs ? PPI_PARCELS_SENT : PPI_OWN_SENT, action->is_awaited);
}

static inline void ppi_count_handled(pp_port *lane, const struct ppi_action *action, unsigned count)
{
    if (PPI_LIKELY(action->is_programs))
        ppi_count(lane, PPI_PARCELS_HANDLED, count);
    else if (action->is_awaited)
        ppi_count(lane, PPI_OWN_HANDLED, count);
}

uint64_t ppi_job_total(const struct ppi_job *job, enum ppi_counter counter);

static inline const char *ppi_quiescer(const struct ppi_job *job)
{
    return job->is_in_close ? "pp_close" : "pp_quiesce";
}

static inline uint64_t ppi_now(const pp_port *lane)
{
    return lane->waiter->ops->now();
}

#endif
