/* The calls that a lane has made, until each one's `on_reply` has run. Every step takes constant
 * time, however many there are. */
#ifndef PPI_PENDING_H
#define PPI_PENDING_H

#include "core/state/peer.h"
#include "core/state/work_item.h"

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
    struct ppi_errand cancel;
};

/* Makes sure that lane->calls.spare is not NULL. */
pp_status ppi_calls_grow(pp_port *lane);
void ppi_calls_free(struct ppi_calls *calls);

/* The id that ppi_call_open gives next. There must be a spare. */
static inline pp_call_id ppi_call_next_id(const pp_port *lane)
{
    return lane->calls.spare->id + (UINT64_C(1) << PPI_CALL_USE_SHIFT);
}

/* These two go around a time without the lane's lock. No other thread gets the next id meanwhile,
 * and afterwards it is the next id again. */
static inline struct ppi_call *ppi_call_reserve_id(pp_port *lane)
{
    struct ppi_call *reserved = lane->calls.spare;
    if (reserved)
        lane->calls.spare = reserved->next_spare;
    return reserved;
}

static inline void ppi_call_restore_id(pp_port *lane, struct ppi_call *reserved)
{
    if (!reserved)
        return;
    reserved->next_spare = lane->calls.spare;
    lane->calls.spare = reserved;
}

void ppi_call_set_deadline(struct ppi_call *call);

/* From here on, `on_reply` runs exactly once. */
static inline struct ppi_call *ppi_call_open(struct ppi_peer *peer, pp_action action,
                                             int timeout_ms, pp_handler on_reply, void *user)
{
    pp_port *lane = peer->lane;
    struct ppi_call *call = lane->calls.spare;
    call->id = ppi_call_next_id(lane);
    lane->calls.spare = call->next_spare;
    call->peer = peer;
    call->on_reply = on_reply;
    call->user = user;
    call->action = action;
    call->timeout_ms = timeout_ms;
    ppi_list_append(&peer->calls, &call->node);
    if (timeout_ms >= 0)
        ppi_call_set_deadline(call);
    return call;
}

/* NULL unless that call is pending. */
static inline struct ppi_call *ppi_call_find(const pp_port *lane, pp_call_id id)
{
    uint32_t index = id & ((1U << PPI_CALL_INDEX_BITS) - 1);
    struct ppi_call *call = index < lane->calls.count ? lane->calls.table[index] : NULL;
    return call && call->id == id && ppi_is_listed(&call->node) ? call : NULL;
}

/* The handler of PPI_REPLY. */
void ppi_call_on_reply(pp_port *lane, const pp_parcel *reply, void *user);

/* Whether a call that fails so has had an answer from its peer. */
bool ppi_is_refusal(pp_status status);

/* These run callbacks. The first is for a refusal, and returns false if that makes no sense. */
bool ppi_call_take_refusal(struct ppi_peer *peer, const struct ppi_control *refusal);
void ppi_call_miss_reply(struct ppi_peer *peer, pp_call_id id, pp_status status);
void ppi_calls_fail_lost(struct ppi_peer *peer);

/* Their callbacks run in the lane's next pass. */
void ppi_calls_cancel_all(pp_port *lane);

#endif
