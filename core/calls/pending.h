/* The calls that a lane has made, until each call's `on_reply` has run. Starting, finding and
 * ending a call take constant time. */
#pragma once

#include "core/state/peer.h"
#include "core/state/threads/work_item.h"

/* From its lowest bit, a call id holds the index in the lane's table, the lane's index, and the
 * generation, which counts the uses of that table entry. */
enum { PPI_CALL_INDEX_BITS = 24, PPI_CALL_GENERATION_SHIFT = 32 };

struct ppi_call {
    struct ppi_list node; /* On the peer's list while the call is pending. */
    pp_call_id id;        /* A free call keeps the id that it last had. */
    struct ppi_peer *peer;
    pp_handler on_reply;
    void *user;
    pp_action action;
    int timeout_ms;
    /* The reply, from when the program's placer has accepted it. Until its transfer has stopped,
     * the call cannot end, and `ending` holds the status that it is to end with, if any. */
    struct ppi_arrival *placed;
    void *context; /* What that placer has stored. */
    pp_status ending;
    uint64_t ending_since;
    struct ppi_call *next_free;
    struct ppi_timer deadline;
    struct ppi_work_item cancel;
};

static inline void ppi_peer_calls_init(struct ppi_peer_calls *calls)
{
    ppi_list_init(&calls->pending);
}

void ppi_calls_free(struct ppi_calls *calls);

/* Whether the `on_reply` of some call to the peer has yet to run. */
static inline bool ppi_has_calls(const struct ppi_peer *peer)
{
    return !ppi_list_is_empty(&peer->calls.pending) || peer->calls.cancels_due > 0;
}

static inline bool ppi_calls_have_deadline(const pp_port *lane)
{
    return lane->calls.with_deadline > 0;
}

/* How many replies the peer owes. */
uint64_t ppi_calls_pending(const struct ppi_peer *peer);
/* Describes the replies that the peer owes, in a line that says what the lane is waiting for. */
void ppi_calls_explain(const struct ppi_peer *peer, struct ppi_line *needs);

/* Ensures that the lane's free list of calls is not empty. */
pp_status ppi_calls_grow(pp_port *lane);

/* The id that ppi_call_take will assign next. */
static inline pp_call_id ppi_call_next_id(const pp_port *lane)
{
    return lane->calls.first_free->id + (UINT64_C(1) << PPI_CALL_GENERATION_SHIFT);
}

/* Takes a call from the free list, and gives it a new id. The caller then opens or recycles the
 * call. */
static inline struct ppi_call *ppi_call_take(pp_port *lane)
{
    struct ppi_call *call = lane->calls.first_free;
    call->id = ppi_call_next_id(lane);
    lane->calls.first_free = call->next_free;
    return call;
}

/* Returns a call to the free list. An entry whose generation would wrap around is retired instead,
 * so that no id is used twice. */
static inline void ppi_call_recycle(pp_port *lane, struct ppi_call *call)
{
    assert(!ppi_is_listed(&call->node));
    if (PPI_LIKELY(call->id >> PPI_CALL_GENERATION_SHIFT < UINT32_MAX)) {
        call->next_free = lane->calls.first_free;
        lane->calls.first_free = call;
    }
}

void ppi_call_set_deadline(struct ppi_call *call);

/* Makes the call pending. From here on, `on_reply` runs exactly once. */
static inline void ppi_call_open(struct ppi_call *call, struct ppi_peer *peer, pp_action action,
                                 int timeout_ms, pp_handler on_reply, void *user)
{
    call->peer = peer;
    call->on_reply = on_reply;
    call->user = user;
    call->action = action;
    call->timeout_ms = timeout_ms;
    ppi_list_append(&peer->calls.pending, &call->node);
    if (timeout_ms >= 0)
        ppi_call_set_deadline(call);
}

/* Returns NULL unless a call with this id is pending. */
static inline struct ppi_call *ppi_call_find(const pp_port *lane, pp_call_id id)
{
    uint32_t index = id & ((1U << PPI_CALL_INDEX_BITS) - 1);
    struct ppi_call *call = index < lane->calls.count ? lane->calls.table[index] : NULL;
    return call && call->id == id && ppi_is_listed(&call->node) ? call : NULL;
}

/* Whether a reply to this id is still wanted. */
bool ppi_call_is_pending(const pp_port *lane, pp_call_id id);

/* The handler of PPI_REPLY, and the handler that replaces it in a traced job. */
void ppi_call_on_reply(pp_port *lane, const pp_parcel *reply, void *user);
void ppi_call_on_traced_reply(pp_port *lane, const pp_parcel *reply, void *user);
/* The next three functions end calls with an error, and run their `on_reply`.
 *
 * The peer has refused a request. Returns false if the control message is invalid. */
bool ppi_call_take_refusal(struct ppi_peer *peer, const struct ppi_control *refusal,
                           const char *why);
/* This rank could not receive a reply. */
void ppi_call_miss_reply(struct ppi_peer *peer, pp_call_id id, pp_status status);
/* The peer is lost. */
void ppi_calls_fail_lost(struct ppi_peer *peer);

/* Cancels every pending call. The callbacks run in the lane's next progress round. */
void ppi_calls_cancel_all(pp_port *lane);
/* The reply placer has not placed the reply after all. A cancel that it made takes effect. */
void ppi_call_unplace(pp_port *lane, struct ppi_call *call);
