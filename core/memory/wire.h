/* What one-sided access adds to the wire. wire-format.md tells how the parts are used. */
#ifndef PPI_MEMORY_WIRE_H
#define PPI_MEMORY_WIRE_H

#include "core/interfaces/wire.h"

/* The atomics are in the order of pp_atomic_op. */
enum ppi_opcode { PPI_ADD, PPI_SWAP, PPI_COMPARE_SWAP, PPI_PUT, PPI_PUT_SIGNAL, PPI_GET };

enum {
    PPI_OPCODE_MASK = 7,
    PPI_FETCHES = 8,
    PPI_WANTS_ANSWER = 16,
    PPI_IS_QUIET = 32, /* Refuse it in silence: the access's last request will be refused too. */
    PPI_OFFSET_SHIFT = 6,
};
#define PPI_MAX_REGION (UINT64_MAX >> PPI_OFFSET_SHIFT)

/* An access that the owner carries out: the body of a parcel to PPI_REQUEST. A put's bytes follow.
 * With 8 of them it just fits a cache line of an shm ring. */
struct ppi_request_front {
    uint64_t region;
    uint64_t offset_and_opcode; /* The verb and its flags are below PPI_OFFSET_SHIFT. */
    uint64_t value; /* The signal, the operand, or a get's size. An atomic's `expected` follows. */
};
static_assert(sizeof(struct ppi_request_front) == 24, "wire format");

/* The most bytes that one request puts or gets. */
enum { PPI_MAX_REQUESTED = PPI_MAX_SMALL - sizeof(struct ppi_request_front) };

/* A control step. Requests are answered in order. What was read follows, padded to 8 bytes. */
struct ppi_answer {
    uint16_t kind; /* PPI_CONTROL_ANSWER, or PPI_CONTROL_ACCESS_ERROR if none was wanted. */
    uint16_t status;
    uint32_t size;
};
static_assert(sizeof(struct ppi_answer) == 8, "wire format");

/* How a rank that has attached to a region may reach it. */
enum ppi_access_method {
    PPI_BY_REQUESTS,
    PPI_BY_RMA,     /* On that one link, at `address` with `key`. */
    PPI_BY_COPY,    /* At `address`, by cross-memory attach. */
    PPI_BY_MAPPING, /* The same, or at the offset `key` of the file that the link has shared. */
    PPI_NO_REGION,
    PPI_NO_LINK, /* The link that was named is closed. */
};

/* The other control steps of one-sided access. */
struct ppi_region_control {
    uint16_t kind;
    uint16_t route; /* With `epoch`, names a link. */
    uint32_t epoch;
    uint32_t way;
    uint32_t number; /* An ATTACHED's slot for signals, or 0. A TAKEN's count. A GET's tag. */
    uint64_t region, offset, size;
    uint64_t address, key;
};
static_assert(sizeof(struct ppi_region_control) == 56, "wire format");

/* A signal as the tag of a write, from the lowest bit: no PPI_STRIPE_TAG, this flag, a slot that
 * names the source, the region and the link, and then the value. */
enum { PPI_ANSWER_NOW = 2, PPI_SIGNAL_ID_SHIFT = 2 };

static inline unsigned ppi_value_shift(unsigned tag_bits)
{
    return tag_bits < 64 ? 16 : 20;
}

static inline uint32_t ppi_signal_id_limit(unsigned tag_bits)
{
    return 1U << (ppi_value_shift(tag_bits) - PPI_SIGNAL_ID_SHIFT);
}

#endif
