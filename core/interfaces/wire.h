/* The wire format of a link. docs/internals/wire-format.md describes how the parts are used. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

/* Ranks with different versions refuse each other at start-up. */
enum { PPI_WIRE_VERSION = 2 };

enum { PPI_FRAME_SIZE = 4096, PPI_ALIGNMENT = 8 };

/* The end that opens a link sends this first. */
struct ppi_hello {
    /* Two ranks. Between connected peers, each end is named by the other end's number for it. */
    uint32_t source, target;
    uint8_t source_lane, lane;
    uint16_t route : 15;
    uint16_t is_race : 1; /* The target declines the link if it has another link to the source. */
    uint32_t epoch; /* Rises with each link on a route. It is odd if the leading end connected. */
};
static_assert(sizeof(struct ppi_hello) == 16, "wire format");

enum ppi_frame_kind {
    PPI_FRAME_ACK,     /* Only a header, with no sequence number. */
    PPI_FRAME_CONTROL, /* One or more control messages. The frame needs no credit. */
    PPI_FRAME_PARCELS, /* One or more records. */
    PPI_FRAME_PIECE,   /* The next bytes of an eager parcel's packed payload. */
    PPI_FRAME_PROBE,   /* An ACK that asks for an echo on the same link. */
    PPI_FRAME_ECHO,
};

/* In place of a sequence number, a PROBE or an ECHO has the route's id, the urgent flag and a
 * 16-bit serial number. */
enum { PPI_PROBE_ROUTE_SHIFT = 20 };
#define PPI_PROBE_IS_URGENT (UINT32_C(1) << 16) /* Asks the receiver to probe all of its links. */

enum { PPI_RANK_BITS = 24 };

struct ppi_header {
    /* The kind is above the PPI_RANK_BITS of the source. A connected peer gives its lane as the
     * source, because the link tells who the peer is. */
    uint32_t source_and_kind;
    uint32_t sequence;
    uint32_t ack;    /* The next sequence number that the source expects. */
    uint32_t credit; /* The source accepts frames until their total cost reaches this limit. */
};
static_assert(sizeof(struct ppi_header) == 16, "wire format");

/* A record is followed by `count` bodies of one action and size. If `count` is 0, it is followed by
 * a struct ppi_announcement instead. */
struct ppi_record {
    uint32_t action; /* The destination's number for the action. */
    uint16_t size;
    uint16_t count;
};
static_assert(sizeof(struct ppi_record) == 8, "wire format");

/* Set in a record's action for a call or a reply. The call's id follows, and then one body. */
#define PPI_WITH_CALL (UINT32_C(1) << 31)

enum {
    PPI_FRAME_ROOM = PPI_FRAME_SIZE - sizeof(struct ppi_header),
    PPI_MAX_SMALL = PPI_FRAME_ROOM - sizeof(struct ppi_record),
    PPI_MAX_CHUNKS = 1 << 24,
};

/*
 * Describes a parcel that has chunks, or is too large for a record.
 *
 * The parcel's packed payload is the body, a struct ppi_chunk_entry for each chunk, and the chunks
 * that were copied. Every part but the last chunk is padded to PPI_ALIGNMENT. An eager parcel's
 * packed payload follows the announcement, and continues in PPI_FRAME_PIECE frames.
 */
struct ppi_announcement {
    uint64_t payload_size; /* The body and all chunks. */
    uint64_t body_size;
    uint64_t packed_size;
    uint64_t packed_address; /* The address at the source, or 0 if the packed payload is eager. */
    uint64_t landing_size;   /* The zero-copy chunks, each padded to a cache line. */
    uint64_t call;           /* The id of a call or a reply, and else 0. */
    uint32_t chunk_count;
    uint32_t offer; /* The id of the rendezvous, or 0 if there is none. */
};
static_assert(sizeof(struct ppi_announcement) == 56, "wire format");

/* The bytes that precede a packed payload in its first frame. */
enum {
    PPI_BEFORE_PACKED =
        sizeof(struct ppi_header) + sizeof(struct ppi_record) + sizeof(struct ppi_announcement)
};

struct ppi_chunk_entry {
    uint64_t size;
    uint64_t address; /* A zero-copy chunk's address at the source, or 0 for a packed chunk. */
};
static_assert(sizeof(struct ppi_chunk_entry) == 16, "wire format");

/* The lowest bit of an RMA write's tag is set for a stripe of a rendezvous. */
enum { PPI_STRIPE_TAG = 1 };

enum ppi_collective_kind {
    PPI_BARRIER,
    PPI_QUIESCENCE,
    PPI_BROADCAST,
    PPI_ALLGATHER,
    PPI_ALLREDUCE,
    PPI_REDUCE,
    PPI_REDUCE_SCATTER,
    PPI_ALLTOALL,
};

/* The arguments of a collective, which must be equal on all members. Unused fields are 0. */
struct ppi_collective_args {
    uint64_t size; /* In bytes. For an allgather or a reduce-scatter, this is one member's share. */
    uint32_t root;
    uint16_t kind;
    uint8_t type, op;
};
static_assert(sizeof(struct ppi_collective_args) == 16, "wire format");

/* Each kind names what follows the envelope. */
enum ppi_envelope_kind {
    PPI_MESSAGE_ROSTER,   /* A roster, in the registration barrier. */
    PPI_MESSAGE_ROUND,    /* The data of one round of recursive doubling. */
    PPI_MESSAGE_MISMATCH, /* A struct ppi_mismatch, in place of that data. */
    PPI_MESSAGE_PROBE,    /* Nothing. The sender waits for a ROUND, and has none to send first. */
    PPI_MESSAGE_SEGMENT,  /* A struct ppi_segment, and its bytes. */
    PPI_MESSAGE_ABORT,    /* A struct ppi_abort. This collective fails, and all later ones. */
    PPI_MESSAGE_SHRINK,   /* A struct ppi_shrink_state, or nothing if the group is closed. */
};

/* The start of the body of each collective message. Data that does not fit the body is a chunk. */
struct ppi_envelope {
    uint64_t group;    /* A hash of the tag and the set of members, or 0 for the whole job. */
    uint32_t epoch;    /* How many groups with that hash the sender had closed before this one. */
    uint32_t order;    /* A hash of the order of the members. */
    uint32_t sequence; /* The collective's number in its group. It wraps around. */
    uint32_t kind;
    struct ppi_collective_args args;
};
static_assert(sizeof(struct ppi_envelope) == 40, "wire format");

/* A part of a flow, which is a range of a large collective's data that one member sends another. */
struct ppi_segment {
    uint32_t flow;
    uint32_t is_dense; /* The sender exchanges a small chunk with every other member. */
    uint64_t flow_size, offset;
};
static_assert(sizeof(struct ppi_segment) == 24, "wire format");

/* Two members, by index, that gave different arguments to one collective. For the chunks of an
 * all-to-all, the first member is the sender, and each `size` is that of the chunk. */
struct ppi_mismatch {
    uint32_t members[2];
    struct ppi_collective_args args[2];
};
static_assert(sizeof(struct ppi_mismatch) == 40, "wire format");

enum ppi_abort_cause {
    PPI_ABORT_LOSS,     /* The blamed member is lost, or has given the collective up. */
    PPI_ABORT_TIMEOUT,  /* Some member has waited too long for the blamed member. */
    PPI_ABORT_CLOSED,   /* The blamed member has closed the group, or is closing its port. */
    PPI_ABORT_SHRINK,   /* The blamed member has called pp_group_shrink. */
    PPI_ABORT_STRANGER, /* The blamed member has another connection to the receiver in its list. */
    PPI_ABORT_ORDER,    /* The members in `mismatch` list the group in different orders. */
    PPI_ABORT_MISMATCH,
};

#define PPI_THE_SENDER UINT32_MAX

struct ppi_abort {
    uint32_t cause;
    uint32_t blamed; /* A member's index, or PPI_THE_SENDER. */
    struct ppi_mismatch mismatch;
};
static_assert(sizeof(struct ppi_abort) == 48, "wire format");

/* All that one member has to say in pp_group_shrink. core/collectives/consensus.c explains it. */
struct ppi_shrink_state {
    uint32_t version; /* Rises with each change, from 1. */
    uint16_t has_decided, has_quit;
    uint64_t own_step;
    uint64_t promised, accepted; /* Ballots, or 0. */
    uint64_t step;               /* Of the accepted proposal. */
    /* Two bitmaps by index: the accepted proposal's members, and the members that have ended. */
    uint64_t words[];
};
static_assert(sizeof(struct ppi_shrink_state) == 40, "wire format");

enum ppi_control_kind {
    PPI_CONTROL_GRANT,  /* Asks for a stripe of an offer, written on the named link. */
    PPI_CONTROL_FINISH, /* The receiver of an offer has finished with it. */
    PPI_CONTROL_CLOSED, /* The sender has closed the named link. */

    PPI_CONTROL_GOODBYE, /* The sender will send no more parcels, and needs none. */
    PPI_CONTROL_REFUSAL, /* The named call gets no reply. `size` bytes of text follow, padded. */
    PPI_CONTROL_ACK_REQUEST, /* Asks that this frame be acknowledged at once. */
    PPI_CONTROL_BYPASS,      /* Carries a struct ppi_bypass_state. */
    PPI_CONTROL_LEAVE,       /* The sender is about to close its links, and will make no more. */

    PPI_CONTROL_PULL,   /* Asks for consecutive short chunks of an offer, in frames. */
    PPI_CONTROL_PULLED, /* A struct ppi_control_bytes, with the next of those bytes. */

    /* For termination detection after a loss: see core/engine/survivors.c. */
    PPI_CONTROL_COUNT = 13, /* The traffic totals of the sender's subtree. */
    PPI_CONTROL_RECOUNT,    /* Asks a child for the next round's count. */

    /* For one-sided access, with the layouts of core/memory/wire.h. */
    PPI_CONTROL_ANSWER = 16,
    PPI_CONTROL_ACCESS_ERROR,
    PPI_CONTROL_ATTACH,   /* Asks how to reach a region on the named link. */
    PPI_CONTROL_ATTACHED, /* Answers an ATTACH. */
    PPI_CONTROL_REVOKE,   /* Tells an importer to stop using a region. */
    PPI_CONTROL_DETACHED, /* Answers a REVOKE. */
    PPI_CONTROL_GET,      /* Asks the owner to write a range of a region to the sender. */
    PPI_CONTROL_TAKEN,    /* Says how many signals a link has delivered. */
    PPI_CONTROL_SETTLED,  /* A final TAKEN, for a link that is closed. */
};

/* A control message. The members of each union are equally large, so that no uninitialised byte is
 * sent. */
struct ppi_control {
    uint16_t kind;
    uint16_t route; /* With `epoch`, names a link. */
    uint32_t epoch;
    uint32_t offer;
    union {
        uint32_t status;     /* For a FINISH or a REFUSAL. */
        uint32_t part_count; /* For a PULL, which begins at `part`. */
    };
    union {
        struct {           /* For a GRANT. */
            uint32_t part; /* 0 for the packed payload, and 1 + i for chunk i. */
            uint32_t tag;
            uint64_t offset;
        };
        struct {                  /* For a COUNT or a RECOUNT. */
            uint32_t tree, round; /* `tree` is a hash of the ranks that are gone. */
            uint32_t sent, received;
        };
        struct { /* For a BYPASS. */
            uint32_t credit, is_open, is_throttling, unused;
        };
    };
    uint64_t size, address; /* For a GRANT. A REFUSAL has a size too. */
    union {
        uint64_t key;  /* For a GRANT. */
        uint64_t call; /* For a REFUSAL. */
    };
};
static_assert(sizeof(struct ppi_control) == 56, "wire format");

enum { PPI_LONGEST_REFUSAL = 512 };

/* The start of a PULLED, an ANSWER or an ACCESS_ERROR. `size` bytes follow, and are padded to
 * PPI_ALIGNMENT unless they end the frame. */
struct ppi_control_bytes {
    uint16_t kind;
    uint16_t status;
    uint32_t size;
};
static_assert(sizeof(struct ppi_control_bytes) == 8, "wire format");

/* A chunk or a span that is shorter than this may share frames with its neighbours. A longer one is
 * worth a transfer of its own. */
enum { PPI_SHORT_PART = 64 * PPI_KIB };

/* The distance between the bodies of a record. An empty body takes room too, so that the record's
 * count cannot overflow. */
static inline size_t ppi_stride(size_t body_size)
{
    return ppi_round_up(body_size + (body_size == 0), PPI_ALIGNMENT);
}

/* Packs a record into one word, so that it takes one store or one load. */
static inline uint64_t ppi_record_word(struct ppi_record record)
{
    return record.action | (uint64_t)record.size << 32 | (uint64_t)record.count << 48;
}

static inline struct ppi_record ppi_record_of(uint64_t word)
{
    return (struct ppi_record){(uint32_t)word, (uint16_t)(word >> 32), (uint16_t)(word >> 48)};
}

/* The size of the call id that lies between a record and its body, or 0 if there is none. */
static inline size_t ppi_call_size(struct ppi_record record)
{
    return record.action & PPI_WITH_CALL ? sizeof(uint64_t) : 0;
}

/* The credits that a frame costs: one for each PPI_FRAME_SIZE bytes or part of that. */
static inline uint32_t ppi_cost(size_t frame_size)
{
    return (uint32_t)((frame_size + PPI_FRAME_SIZE - 1) / PPI_FRAME_SIZE);
}

/* Serial number arithmetic, because sequence numbers and credits wrap around. */
static inline bool ppi_is_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}
