/* What travels on a link. docs/internals/wire-format.md tells how the parts are used. */
#ifndef PPI_WIRE_H
#define PPI_WIRE_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

/* Ranks with different versions refuse each other at start-up. */
enum { PPI_WIRE_VERSION = 2 };

enum { PPI_FRAME_SIZE = 4096, PPI_ALIGNMENT = 8 };

/* Presented by whoever makes a link. */
struct ppi_hello {
    uint32_t source, target;
    uint8_t lane;
    uint8_t is_race; /* It is not wanted if the target has a link to the source already. */
    uint16_t route;
    uint32_t epoch; /* Rises with each link on a route. Odd when the lower rank made it. */
};
static_assert(sizeof(struct ppi_hello) == 16, "wire format");

enum ppi_frame_kind {
    PPI_FRAME_ACK,     /* The header alone. Has no sequence number. */
    PPI_FRAME_CONTROL, /* struct ppi_control, one or more. Needs no credit. */
    PPI_FRAME_PARCELS, /* struct ppi_record, one or more. */
    PPI_FRAME_PIECE,   /* More bytes of the head that is being pushed. */
    PPI_FRAME_PROBE,   /* An ACK that asks for an echo on the same link. */
    PPI_FRAME_ECHO,
};

/* What those two have for a sequence number: the route, this flag, and a serial of 16 bits. */
enum { PPI_PROBE_ROUTE_SHIFT = 20 };
#define PPI_PROBE_IS_URGENT (UINT32_C(1) << 16) /* A link is silent: probe all of yours. */

enum { PPI_RANK_BITS = 24 };

struct ppi_header {
    uint32_t source_and_kind; /* The kind is above the PPI_RANK_BITS of the source. */
    uint32_t sequence;
    uint32_t ack;    /* The next sequence number that the source expects. */
    uint32_t credit; /* The source takes frames until their total cost reaches this. */
};
static_assert(sizeof(struct ppi_header) == 16, "wire format");

/* A run of `count` bodies of one action and size follows. With a count of 0, a struct
 * ppi_announcement does. */
struct ppi_record {
    uint32_t action; /* The destination's number for it. */
    uint16_t size;
    uint16_t count;
};
static_assert(sizeof(struct ppi_record) == 8, "wire format");

/* Added to a record's action for a call or a reply. The call's id follows, and then one body. */
#define PPI_WITH_CALL (UINT32_C(1) << 31)

enum {
    PPI_FRAME_ROOM = PPI_FRAME_SIZE - sizeof(struct ppi_header),
    PPI_MAX_SMALL = PPI_FRAME_ROOM - sizeof(struct ppi_record),
    PPI_MAX_CHUNKS = 1 << 24,
};

/* Describes a parcel that has chunks, or is too large for a record. Its head is the body, a struct
 * ppi_chunk_entry for each chunk, and the chunks that were copied. Each but the parcel's last chunk
 * is padded to PPI_ALIGNMENT. A pushed head follows here, and goes on in PPI_FRAME_PIECE frames
 * where this frame ends. */
struct ppi_announcement {
    uint64_t payload_size; /* The body and all chunks. */
    uint64_t body_size;
    uint64_t packed_size;
    uint64_t packed_address; /* At the source, or 0 if the head is pushed. */
    uint64_t landing_size;   /* The borrowed chunks, each padded to a cache line. */
    uint64_t call;           /* Of a call or a reply, or else 0. */
    uint32_t chunk_count;
    uint32_t offer; /* Names the rendezvous, or is 0 if there is none. */
};
static_assert(sizeof(struct ppi_announcement) == 56, "wire format");

struct ppi_chunk_entry {
    uint64_t size;
    uint64_t address; /* At the source if the chunk is borrowed, or 0 if it is in the head. */
};
static_assert(sizeof(struct ppi_chunk_entry) == 16, "wire format");

/* The lowest bit of a write's tag: set for a stripe of a rendezvous. */
enum { PPI_STRIPE_TAG = 1 };

enum ppi_collective_kind {
    PPI_BARRIER,
    PPI_QUIESCENCE,
    PPI_BROADCAST,
    PPI_ALLGATHER,
    PPI_ALLREDUCE,
};

/* The arguments of a collective, which every rank must give alike. What does not apply is 0. */
struct ppi_collective_args {
    uint64_t size; /* In bytes. Of an allgather, one rank's. */
    uint32_t root;
    uint16_t kind;
    uint8_t type, op;
};
static_assert(sizeof(struct ppi_collective_args) == 16, "wire format");

enum ppi_envelope_kind {
    PPI_MESSAGE_DATA,     /* The data follows in the body. */
    PPI_MESSAGE_MISMATCH, /* A struct ppi_mismatch follows instead. */
    PPI_MESSAGE_SEGMENT,  /* Part of a large collective's data, as one chunk. */
    PPI_MESSAGE_ABORT,    /* The sender has given up this collective, and all later ones. */
};

/* Opens the body of each letter. */
struct ppi_envelope {
    uint32_t tag; /* Counts the lane's collectives. Wraps around. */
    uint32_t kind;
    union {
        struct ppi_collective_args args;
        uint64_t segment; /* Counts those that the sender sends in this collective. */
        struct {
            uint32_t failed_rank;   /* The rank that is lost, or that failed first. */
            uint32_t awaits_answer; /* The sender stays until it has the receiver's notice. */
        };
    };
};
static_assert(sizeof(struct ppi_envelope) == 24, "wire format");

/* Two ranks whose terms differ. */
struct ppi_mismatch {
    uint32_t ranks[2];
    struct ppi_collective_args args[2];
};
static_assert(sizeof(struct ppi_mismatch) == 40, "wire format");

enum ppi_control_kind {
    PPI_CONTROL_GRANT,  /* Write a stripe of your offer here, on this link. */
    PPI_CONTROL_FINISH, /* I am done with your offer. */
    PPI_CONTROL_CLOSED, /* I have closed this link; close your end. */

    PPI_CONTROL_GOODBYE,     /* I will send no more parcels, and need none. */
    PPI_CONTROL_REFUSAL,     /* Your call gets no reply. */
    PPI_CONTROL_ACK_REQUEST, /* Acknowledge this frame at once. */
    PPI_CONTROL_BYPASS,      /* Whether I throttle your calls, and credit for express records. */

    /* For survivors.c. */
    PPI_CONTROL_COUNT = 13, /* My subtree has sent and received this much. */
    PPI_CONTROL_RECOUNT,    /* Count again. */

    /* For one-sided access, with the layouts of core/memory/wire.h. */
    PPI_CONTROL_ANSWER = 16,
    PPI_CONTROL_ACCESS_ERROR,
    PPI_CONTROL_ATTACH,   /* How may I reach this region on this link? */
    PPI_CONTROL_ATTACHED, /* Like this. */
    PPI_CONTROL_REVOKE,   /* Stop using this region. */
    PPI_CONTROL_DETACHED, /* I have. */
    PPI_CONTROL_GET,      /* Write this range of it to me, on this link. */
    PPI_CONTROL_TAKEN,    /* This link has brought me so many signals. */
    PPI_CONTROL_SETTLED,  /* The same, and it is closed. */
};

/* The members of a union are equally large, so that no byte travels that was never set. */
struct ppi_control {
    uint16_t kind;
    uint16_t route; /* With `epoch`, names a link. */
    uint32_t epoch;
    uint32_t offer;
    uint32_t status; /* Of a FINISH or a REFUSAL. */
    union {
        struct {           /* Of a GRANT. */
            uint32_t part; /* 0 for the head, and 1 + i for chunk i. */
            uint32_t tag;
            uint64_t offset;
        };
        struct {                  /* Of a COUNT or a RECOUNT. */
            uint32_t tree, round; /* The first is a hash of the ranks that are gone. */
            uint32_t sent, received;
        };
        struct { /* Of a BYPASS. */
            uint32_t credit, is_open, is_throttling, unused;
        };
    };
    uint64_t size, address; /* Of a GRANT. */
    union {
        uint64_t key;  /* Of a GRANT. */
        uint64_t call; /* Of a REFUSAL. */
    };
};
static_assert(sizeof(struct ppi_control) == 56, "wire format");

/* An empty body takes room too, so that a run's count cannot overflow. */
static inline size_t ppi_stride(size_t body_size)
{
    return ppi_round_up(body_size + (body_size == 0), PPI_ALIGNMENT);
}

/* A record as one word, which takes one store or one load. */
static inline uint64_t ppi_record_word(struct ppi_record record)
{
    return record.action | (uint64_t)record.size << 32 | (uint64_t)record.count << 48;
}

static inline struct ppi_record ppi_record_of(uint64_t word)
{
    return (struct ppi_record){(uint32_t)word, (uint16_t)(word >> 32), (uint16_t)(word >> 48)};
}

/* What comes between a record and its bodies. */
static inline size_t ppi_call_size(struct ppi_record record)
{
    return record.action & PPI_WITH_CALL ? sizeof(uint64_t) : 0;
}

/* The credits that a frame costs: one, and more for a pushed piece that it carries. */
static inline uint32_t ppi_cost(size_t frame_size)
{
    return (uint32_t)((frame_size + PPI_FRAME_SIZE - 1) / PPI_FRAME_SIZE);
}

/* Sequence numbers and credits wrap around. */
static inline bool ppi_is_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

#endif
