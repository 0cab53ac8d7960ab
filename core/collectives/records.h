/* The records of groups and of their collectives, which the files of this folder share.
 *
 * A collective is a state machine, an operation. It begins with recursive doubling, in which all
 * members compare their arguments, and which carries small data. Large data moves in flows. Only
 * an all-to-all may skip recursive doubling.
 *
 *   posting.c, blocking.c   the program's calls, which arguments.c checks
 *   operation.c             begins, advances and ends an operation
 *   recursive_doubling.c    the first part of an operation
 *   plan.c, layout.c        which flows an operation has, by where the members run
 *   alltoall.c              the flows of an all-to-all, which may skip recursive doubling
 *   flows.c, reduce.c       move and reduce the flows' segments
 *   message.c, arrival.c    send a message, and give one that has come to its operation
 *   unexpected.c            the messages that find no operation
 *   failure.c               losses, timeouts and abort notices
 *   group.c, group_api.c    the lane's groups
 *   shrink.c, consensus.c   pp_group_shrink
 *   roster_exchange.c       the messages of the registration barrier */
#pragma once

#include "core/state/threads/completion.h"

enum {
    /* With fewer bytes than this for each member, the latency of a ring's steps outweighs the
     * bandwidth that the ring saves. The choice also fixes the order of sums, so a new value would
     * change the last bits of results. */
    PPI_SMALL_SHARE = 8 * PPI_KIB,
    /* What an operation may send to members that may not have posted it, and must store a copy. */
    PPI_MOST_EARLY_BYTES = 256 * PPI_KIB,
};

/* A collective message that has arrived. */
struct ppi_collective_message {
    struct ppi_list node; /* Only a stored copy is on a list. */
    int source;           /* A rank, or a connected peer's number. */
    struct ppi_envelope envelope;
    struct ppi_segment segment; /* If that is the message's kind. */
    pp_chunk data;
};

/* What a lane knows under one id. It outlives its groups, because a late message of a closed group
 * must be told from an early message of the next group with that id. */
struct ppi_group_slot {
    struct ppi_entry entry;
    struct ppi_list node;
    pp_group *group;  /* NULL unless one is open. */
    uint32_t epoch;   /* Of the open group, or else of the next. */
    bool is_reserved; /* For the result of a pp_group_shrink. */
    struct ppi_list
        unexpected;        /* The open group's messages, in the order of their sequence numbers. */
    struct ppi_list early; /* The messages for groups that are not open yet. */
};

struct pp_group {
    struct ppi_list node;
    struct ppi_entry tag;
    pp_port *lane;
    struct ppi_group_slot *slot;  /* NULL once the group is closed. */
    struct ppi_envelope envelope; /* Its `sequence` is that of the next collective. */
    int size, index;
    int timeout_ms;
    bool has_tag;
    struct ppi_list operations; /* In the order of posting. */

    struct ppi_layout *layout; /* NULL until an operation has learnt it. */
    bool is_layout_asked_for;

    bool has_departures; /* Some member will send no more. */
    bool has_failed;     /* The collectives from `failed_from` on fail, for the reason `abort`. */
    bool is_failure_announced;
    bool has_two_orders; /* Another member lists the members in another order. */
    uint32_t failed_from;
    struct ppi_abort abort;

    enum { PPI_NOT_SHRUNK, PPI_SHRINKING, PPI_SHRUNK } shrinking;
    struct ppi_list shrink_messages;

    bool has_peers; /* Otherwise each member's number is its index. */
    int peers[];
};

static inline int ppi_member_number(const pp_group *group, int index)
{
    return group->has_peers ? group->peers[index] : index;
}

static inline bool ppi_is_world(const pp_group *group)
{
    return group == group->lane->collectives.world;
}

/* Functions that call one of these for several members return whether every call returned true. */
typedef bool (*ppi_member_visitor)(pp_group *group, int index);

/* The data that recursive doubling carries. */
enum ppi_doubling_kind { PPI_NO_DATA, PPI_FROM_ROOT, PPI_GATHERED, PPI_REDUCED };

struct ppi_doubling {
    enum ppi_doubling_kind kind;
    const uint8_t *source; /* This member's data. It becomes `data` at the first reduction. */
    uint8_t *data;
    size_t size; /* One member's share if it is gathered, and otherwise the whole. */
    uint8_t type, op;
    bool is_internal; /* The data is the library's, and not the program's. */
    bool has_sent, is_done;
    int step;
    int awaited; /* The member whose message this step waits for. */
};

/* A range of bytes that this member sends, receives, or copies within its own memory. */
struct ppi_flow {
    struct ppi_list node; /* On `ready`, if it is a send or a copy that has bytes to move. */
    struct ppi_collective *operation;
    int member;
    uint32_t id;
    /* A receive with a `source` stores the reduction of that source and the arriving bytes. */
    const uint8_t *source;
    uint8_t *destination;
    uint64_t size;
    uint64_t moved; /* The bytes from the start that have been sent, or have landed. */
    /* A send or a copy that is `after` a receive moves only what that receive has stored. A
     * receive's `followers` are chained through `next_follower`. */
    const struct ppi_flow *after;
    struct ppi_flow *followers, *next_follower;
    struct ppi_list landed; /* The ranges beyond `moved` that have landed, in order. */
    uint64_t landed_count;  /* How many ranges have ever been on that list. */
    unsigned offers;        /* The segments that a rendezvous is moving. */
};

struct ppi_flows {
    /* NULL until the plan is made. The receives come first, each at the index of its id. */
    struct ppi_flow *all;
    size_t capacity, receive_count, count;
    size_t unfinished;
    struct ppi_list ready;
    struct ppi_list landings; /* The segments that a rendezvous is bringing. */
    unsigned offers;
    bool are_reached;     /* Each flow's member has a peer on this lane. */
    uint64_t early_bytes; /* Sent before the members were known to agree. */
};

struct ppi_collective {
    struct ppi_list node;
    struct ppi_entry entry;
    pp_group *group;
    const char *caller;
    struct ppi_envelope envelope;
    enum {
        PPI_OPERATION_RUNS,
        PPI_OPERATION_FAILS, /* It waits until no transfer uses the program's memory. */
        PPI_OPERATION_ENDED,
    } state;
    pp_status status; /* Where the group's failure is the cause, this is PP_ERR_PEER_LOST. */
    bool is_blocking, is_in_table;
    bool is_in_grace;  /* A member is lost, and the timer ends the wait for the others. */
    bool is_impatient; /* It has failed, and has waited long enough for its transfers to end. */
    bool is_moving;    /* It is counted in the lane's `moving`. */
    bool has_flows, asks_for_layout, compares_sizes;
    bool is_dense;       /* See alltoall.c. */
    bool skips_doubling; /* It is dense, and so is every message that has come for it. */
    pp_done done;

    const uint8_t *mine;
    uint8_t *result;
    uint8_t *scratch;
    size_t scratch_size;
    uint64_t checksum; /* Of an all-to-all's sizes. Over all members, the sum is 0. */

    struct ppi_list unread; /* Messages that came before the operation was ready for them. */
    struct ppi_doubling doubling;
    struct ppi_mismatch mismatch;
    struct ppi_flows flows;

    struct ppi_list stalled_node;
    struct ppi_completion step; /* Advances the operation in the lane's next progress round. */
    struct ppi_timer timer;
    uint64_t deadline;
};

/* Has the operation advance in the lane's next progress round. */
static inline void ppi_collective_schedule(struct ppi_collective *operation)
{
    ppi_completion_queue_step(operation->group->lane, &operation->step);
}

/* Replaces the scratch. Returns false if memory has run out. */
static inline bool ppi_collective_take_scratch(struct ppi_collective *operation, size_t size)
{
    struct ppi_pool *pool = &operation->group->lane->pool;
    ppi_pool_give(pool, operation->scratch, operation->scratch_size);
    operation->scratch = ppi_pool_take(pool, size);
    operation->scratch_size = size;
    return operation->scratch != NULL;
}

static inline bool ppi_is_doubling(const struct ppi_collective *operation)
{
    return !operation->doubling.is_done && !operation->skips_doubling;
}

static inline bool ppi_is_mismatch(const struct ppi_mismatch *mismatch)
{
    return mismatch->members[0] != mismatch->members[1];
}

/* The program's arguments to one collective. An all-to-all has `out` and `in`. */
struct ppi_collective_call {
    const char *caller;
    enum ppi_collective_kind kind;
    int root;
    const void *mine;
    void *result;
    size_t count; /* In bytes, unless the collective is a reduction. */
    pp_type type;
    pp_reduce_op op;
    const pp_chunk *out, *in;
};

static inline bool ppi_is_reduction(unsigned kind)
{
    return kind == PPI_QUIESCENCE || kind == PPI_ALLREDUCE || kind == PPI_REDUCE ||
           kind == PPI_REDUCE_SCATTER;
}
