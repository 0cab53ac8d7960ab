/* The calls that a lane has made, until each one's `on_reply` has run. Every step takes constant
 * time, however many there are. */
#ifndef PPI_PENDING_H
#define PPI_PENDING_H

#include "core/state/peer.h"
#include "core/state/threads/work_item.h"

/* An id is the call's place in its lane's table, then the lane, then how often the place was used.
 */
enum { PPI_CALL_INDEX_BITS = 24, PPI_CALL_USE_SHIFT = 32 };

struct ppi_call {
    struct ppi_list node; /* On its peer's list while it is pending. */
    pp_call_id id;        /* While it is spare, the one that it had last. */
    struct ppi_peer *peer;
    pp_handler on_reply;
    void *user;
    pp_action action;
    int timeout_ms;
    struct ppi_call *next_spare;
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

/* Adds the answers that the peer owes to a line that explains what a lane is waiting for. */
void ppi_calls_explain(const struct ppi_peer *peer, struct ppi_line *needs);

/* Makes sure that lane->calls.spare is not NULL. */
pp_status ppi_calls_grow(pp_port *lane);

/* The id that the first spare call gets when it is taken. */
static inline pp_call_id ppi_call_next_id(const pp_port *lane)
{
    return lane->calls.spare->id + (UINT64_C(1) << PPI_CALL_USE_SHIFT);
}

/* Takes the first spare call, and gives it a new id. The caller then opens or recycles it. */
static inline struct ppi_call *ppi_call_take(pp_port *lane)
{
    struct ppi_call *call = lane->calls.spare;
    call->id = ppi_call_next_id(lane);
    lane->calls.spare = call->next_spare;
    return call;
}

/* Makes a call spare again, unless its place in the table has run out of ids. */
static inline void ppi_call_recycle(pp_port *lane, struct ppi_call *call)
{
    assert(!ppi_is_listed(&call->node));
    if (PPI_LIKELY(call->id >> PPI_CALL_USE_SHIFT < UINT32_MAX)) {
        call->next_spare = lane->calls.spare;
        lane->calls.spare = call;
    }
}

void ppi_call_set_deadline(struct ppi_call *call);

/* From here on, `on_reply` runs exactly once. */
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

/* NULL unless that call is pending. */
static inline struct ppi_call *ppi_call_find(const pp_port *lane, pp_call_id id)
{
    uint32_t index = id & ((1U << PPI_CALL_INDEX_BITS) - 1);
    struct ppi_call *call = index < lane->calls.count ? lane->calls.table[index] : NULL;
    return call && call->id == id && ppi_is_listed(&call->node) ? call : NULL;
}

bool ppi_call_is_pending(const pp_port *lane, pp_call_id id);

/* The handler of PPI_REPLY, and its replacement in a traced job. */
void ppi_call_on_reply(pp_port *lane, const pp_parcel *reply, void *user);
void ppi_call_on_traced_reply(pp_port *lane, const pp_parcel *reply, void *user);
/* These run callbacks. The first is for a refusal, and returns false if that makes no sense. */
bool ppi_call_take_refusal(struct ppi_peer *peer, const struct ppi_control *refusal);
void ppi_call_miss_reply(struct ppi_peer *peer, pp_call_id id, pp_status status);
void ppi_calls_fail_lost(struct ppi_peer *peer);

/* Their callbacks run in the lane's next pass. */
void ppi_calls_cancel_all(pp_port *lane);

#endif
