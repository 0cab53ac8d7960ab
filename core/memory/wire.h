/* The wire format of one-sided access. wire-format.md describes the protocols. */
#pragma once

#include "core/interfaces/wire.h"

/* The atomics are in the order of pp_atomic_op. */
enum ppi_opcode { PPI_ADD, PPI_SWAP, PPI_COMPARE_SWAP, PPI_PUT, PPI_PUT_SIGNAL, PPI_GET };

enum {
    PPI_OPCODE_MASK = 7,
    PPI_FETCHES = 8,
    PPI_WANTS_ANSWER = 16,
    /* Do not report a refusal, because a later request of the access will report it. */
    PPI_IS_QUIET = 32,
    PPI_OFFSET_SHIFT = 6,
};
#define PPI_MAX_REGION (UINT64_MAX >> PPI_OFFSET_SHIFT)

/* The start of a parcel to PPI_REQUEST. A put's bytes follow. With 8 such bytes, the frame just
 * fits one cache line of an shm ring. */
struct ppi_request_header {
    uint64_t region;
    uint64_t offset_and_opcode; /* The opcode and flags are below PPI_OFFSET_SHIFT. */
    uint64_t value; /* The signal, the operand, or a get's size. An atomic's `expected` follows. */
};
static_assert(sizeof(struct ppi_request_header) == 24, "wire format");

/* The most bytes that a request in the shortest frame puts. An access of at most this size is
 * always one request. No request puts or gets more than PPI_SHORT_PART. */
enum { PPI_MAX_REQUEST_DATA = PPI_MAX_SMALL - sizeof(struct ppi_request_header) };

/* Requests are answered in order, with a struct ppi_control_bytes. Its kind is PPI_CONTROL_ANSWER,
 * or PPI_CONTROL_ACCESS_ERROR if no answer was wanted. A get's bytes may take several answers. */

/* The owner's answer to ATTACH: how the importer may reach the region. */
enum ppi_access_method {
    PPI_BY_REQUESTS,
    /* On the named link only, at `address` with `key`. `offset` and `size` hold the address and the
     * key of the rail's `flush_target`. */
    PPI_BY_RMA,
    PPI_BY_COPY,    /* At `address`, by cross-memory attach. */
    PPI_BY_MAPPING, /* Like PPI_BY_COPY, or by mapping the link's shared file at offset `key`. */
    PPI_NO_REGION,
    PPI_NO_LINK, /* The link that was named is closed. */
};

/* All other control messages of one-sided access. */
struct ppi_region_control {
    uint16_t kind;
    uint16_t route; /* With `epoch`, names a link. */
    uint32_t epoch;
    uint32_t method;
    uint32_t number; /* ATTACHED: a signal id, or 0. TAKEN, SETTLED: the count. GET: the tag. */
    uint64_t region, offset, size;
    uint64_t address, key;
};
static_assert(sizeof(struct ppi_region_control) == 56, "wire format");

/* From its lowest bit, a tag that carries a signal holds: a clear PPI_STRIPE_TAG bit, the bit
 * PPI_SIGNAL_WANTS_ACK, the signal id, and the signal's value. */
enum { PPI_SIGNAL_WANTS_ACK = 2, PPI_SIGNAL_ID_SHIFT = 2 };

static inline unsigned ppi_value_shift(unsigned tag_bits)
{
    return tag_bits < 64 ? 16 : 20;
}

static inline uint32_t ppi_signal_id_limit(unsigned tag_bits)
{
    return 1U << (ppi_value_shift(tag_bits) - PPI_SIGNAL_ID_SHIFT);
}
