/* A lane: the rails, peers and queues that one lock guards. The API's pp_port is one lane. */
#pragma once

#include "base/pool.h"
#include "core/interfaces/waiter.h"
#include "core/state/actions.h"
#include "core/state/biased_lock.h"
#include "core/state/records/calls.h"
#include "core/state/records/collectives.h"
#include "core/state/records/link.h"
#include "core/state/records/memory.h"
#include "core/state/records/parcels.h"
#include "core/state/records/routes.h"
#include "core/state/records/threads.h"

/* Two providers may have a rail on every NIC, once for the job and once for connected peers. */
enum { PPI_MAX_RAILS = 2 * (PPI_MAX_PROVIDERS + 2 * (PPI_MAX_NICS - 1)) };

enum ppi_counter {
    PPI_PARCELS_SENT,
    PPI_PARCELS_HANDLED,
    PPI_OWN_SENT, /* This and the next count the library's parcels that quiescence waits for. */
    PPI_OWN_HANDLED,
    PPI_FRAMES_SENT,
    PPI_EXTRA_CREDITS, /* Credits spent on frames longer than 4 KiB, beyond the first of each. */
    PPI_CONTROL_FRAMES_SENT,
    PPI_EAGER_SENT,
    PPI_RENDEZVOUS_SENT,
    PPI_RMA_BYTES,
    PPI_COPIED_BYTES,
    PPI_SIGNALS_IN_CQ_DATA,
    PPI_SIGNALS_IN_FRAMES,
    PPI_SIGNALS_FOLLOWING,
    PPI_COLLECTIVE_MESSAGES_SENT,
    PPI_COLLECTIVE_BYTES,
    PPI_STRIPES,
    PPI_LINKS,
    PPI_CREDIT_STALLS,
    PPI_FAILOVERS,
    PPI_CALLS_TIMED_OUT,
    PPI_CALLS_REFUSED,
    PPI_COUNTERS
};

/* The first four counters leave out the traffic with connected peers, which is counted here
 * instead, because quiescence is among the ranks alone. */
enum { PPI_TRAFFIC_COUNTERS = PPI_OWN_HANDLED + 1 };

/* The only calls that go up the layers. core/engine/ implements them. */
struct ppi_upcalls {
    /* The progress rounds of core/engine/progress.h, which every blocking call needs. */
    bool (*progress)(pp_port *lane);
    bool (*progress_without_callbacks)(pp_port *lane);
    /* Sends the lane's open frames, for the background thread. */
    void (*flush_bursts)(pp_port *lane);
    /* ppi_peer_create of core/engine/peer_life_cycle.h. */
    struct ppi_peer *(*create_peer)(pp_port *lane, int rank, int their_lane);
    /* The route's link has just been closed, so the transfers on it will not finish. */
    void (*link_closed)(struct ppi_route *route, bool was_up);
    /* The job has lost another rank. Safe from any thread. */
    void (*rank_lost)(pp_port *lane);
};

/* How far a lane has followed the job's list of lost ranks.
 * Owner: core/engine/loss_handling. */
struct ppi_loss_handling {
    _Atomic uint32_t draining; /* This many of the ranks are at least draining. */
    uint32_t applied;          /* This many of the ranks are lost on this lane. */
    uint32_t batch_end;        /* The ranks from `applied` up to this one are draining together. */
    uint64_t since;            /* When the batch began to drain. */
    unsigned checks;
    atomic_bool is_scheduled;
    struct ppi_work_item item;
    struct ppi_timer timer;
};

struct pp_port {
    /* The job's size while parcels may be sent, and else 0, so that one comparison checks both a
     * rank and the phase. */
    unsigned reachable;
    unsigned reachable_unshared; /* Equal to `reachable`, but 0 if the lane is shared. */
    bool is_shared;              /* Several threads of the program may take its lock: see lock.h. */
    uint32_t action_count;   /* 0 in a traced lane, which keeps every send off the fast paths. */
    struct ppi_run *runs;    /* By rank. */
    struct ppi_peer **peers; /* By rank. An entry is NULL until there is traffic. */
    /* The connected peer that pp_send last looked up, and its run. The number is 0 if there is
     * none. */
    int recent_number;
    struct ppi_run *recent_run;
    _Atomic uint64_t counters[PPI_COUNTERS], connected_counters[PPI_TRAFFIC_COUNTERS];
    struct ppi_table connected;  /* The peers outside the job: see ppi_connected_peer. */
    atomic_int connection_count; /* The connections in which this lane is involved. */
    struct ppi_job *job;
    struct ppi_waiter *waiter;
    const struct ppi_upcalls *upcalls;
    int index;

    /* A peer is on at most one of the first two lists. Each progress round serves both. */
    struct ppi_list scheduled; /* Peers that have work to do now. */
    struct ppi_list stalled;   /* Peers that wait for room on a link, or for a time. */
    struct ppi_list all_peers;
    struct ppi_list active; /* Peers that have begun a transfer: see ppi_note_activity. */
    struct ppi_list completions;
    struct ppi_work_item *_Atomic work_items;

    uint64_t burst;     /* Rises with each pause in the program's sending. */
    uint64_t last_send; /* When the burst was last seen to go on, by the waiter's fast clock. */
    _Atomic uint64_t rounds; /* Counts the progress rounds of the program's threads. */
    uint64_t last_tick;
    uint64_t last_arm, sent_at_arm; /* When pp_arm was last called, and the parcels sent by then. */
    unsigned reads_this_tick, rounds_to_tick, idle_rounds;
    bool changes_due; /* The next round asks the rails what has happened to their links. */
    bool timers_due;  /* This round runs the timers. */
    bool was_idle;    /* The last pp_wait timed out. */
    /* While positive, a spinning thread yields, as the awaited rank seems to share its CPU. */
    uint8_t yields_left;
    int events; /* The callbacks that this round has run. */

    struct ppi_biased_lock lock;
    struct ppi_sleepers sleepers;
    atomic_bool is_polled;        /* A thread of the program is in a progress round. */
    uint64_t all_events;          /* The sum of `events` over all rounds, on a shared lane. */
    const void *all_lanes_thread; /* While this thread blocks here, it polls the other lanes too. */
    _Atomic uint64_t interrupts;  /* Counts the calls of pp_interrupt. */
    _Atomic uint64_t wakes;       /* Counts the calls of pp_wake. */
    uint64_t wakes_seen; /* With threads=multi, each thread's slot has this count instead. */

    const pp_parcel *handling;            /* The parcel whose handler is running. */
    struct ppi_peer *handling_peer;       /* Its source. */
    struct ppi_arrival *handling_arrival; /* NULL for a parcel that lies in a frame. */
    pp_call_id handling_call; /* 0 unless the parcel is a call that is neither answered nor kept. */
    struct ppi_kept kept;
    struct ppi_queue queue;
    struct ppi_slabs slabs;
    struct ppi_calls calls;

    uint64_t backlog;     /* The bytes that callbacks have queued, which `max_backlog` bounds. */
    uint64_t reply_bytes; /* The replies that wait to be sent, over all peers. */
    struct ppi_budget budget;
    struct ppi_backpressure backpressure;
    struct ppi_grants grants;
    struct ppi_trimming trimming;
    unsigned operations; /* Operations that were posted to a rail, and are not yet reported. */
    struct ppi_collectives collectives;
    struct ppi_peer *first_lost;
    bool collectives_have_expired; /* A rank was lost so long ago that no collective can finish. */
    struct ppi_loss_handling loss_handling;
    struct ppi_async_error async_error;

    /* Both arrays end with NULL. See polling.h. */
    struct ppi_rail *polled[PPI_MAX_RAILS + 1]; /* The rails that every round polls. */
    struct ppi_rail *linked[PPI_MAX_RAILS + 1]; /* The rails that have ever had a link. */
    int next_linked;
    struct ppi_rail *rails[PPI_MAX_RAILS];
    const struct ppi_rail *proven_rail; /* The rail that last won a race among several pairs. */

    struct ppi_trace *trace; /* NULL unless the lane is traced. */
    struct ppi_wait *waits;  /* One for each thread that waits on the lane. */
    bool is_secondary;       /* The thread in this round is blocked on another lane. */
    struct ppi_timer explanation;

    struct ppi_background background;
    struct ppi_postponed postponed;
    struct ppi_lane_memory memory;
    struct ppi_timers timers;
    struct ppi_pool pool;
    struct ppi_list buffers; /* The buffers that transfers are using: see buffer.h. */
    uint64_t burst_in_waits; /* Where `burst` goes on from after ppi_burst_suspend. */
};

/* The lane on which this thread is making progress, or NULL. If it is set when the program calls
 * the library, the program is inside a callback, whichever lane or port it calls. */
extern _Thread_local pp_port *ppi_running_lane;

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

static inline uint64_t ppi_parcels_sent(const pp_port *lane)
{
    return atomic_load_explicit(&lane->counters[PPI_PARCELS_SENT], memory_order_relaxed) +
           atomic_load_explicit(&lane->connected_counters[PPI_PARCELS_SENT], memory_order_relaxed);
}

static inline uint64_t ppi_now(const pp_port *lane)
{
    return lane->waiter->ops->now();
}

/* Whether a thread of the program is in a progress round. If the caller holds the lock and is not
 * that thread, the round is in a callback. */
static inline bool ppi_is_polled(const pp_port *lane)
{
    return atomic_load_explicit(&lane->is_polled, memory_order_relaxed);
}

/* Whether a progress round is under way in which no callback may run. */
static inline bool ppi_is_postponing(const pp_port *lane)
{
    return lane->postponed.is_collecting;
}
