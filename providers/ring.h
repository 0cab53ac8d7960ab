/* A ring of entries with one writer and one reader, who may be in different processes.
 *
 * An entry starts on a cache line, with a word that marks it ready. So a short one crosses between
 * cores in the very line that the reader is polling, and there is no shared index to fetch first.
 */
#ifndef PPI_RING_H
#define PPI_RING_H

#include <stdatomic.h>
#include <stdbool.h>

#include "core/bytes.h"
#include "providers/contest.h"

/* The ready word: which line of the ring's whole history this is, then a kind, then a size. */
enum { PPI_RING_WORD = 8, PPI_RING_SIZE_BITS = 20, PPI_RING_KIND_BITS = 4 };

enum { PPI_RING_STREAM_FROM = 2 * PPI_KIB };

/* Fills the end of the ring when an entry does not fit there. The user's kinds are above it. */
enum { PPI_RING_SKIP = 0 };

/* Positions count bytes since the ring was made, and never wrap. Its memory starts as zeros. */
struct ppi_ring {
    uint8_t *bytes;
    uint64_t size; /* A power of two, and at most 1 << PPI_RING_SIZE_BITS. */
    uint64_t position;
    bool is_shared;             /* The writer's: the reader is in another process. */
    _Atomic uint64_t *consumed; /* Written by the reader. */
    uint64_t known_consumed;    /* As this end last read or wrote it. */
    uint64_t stale_until; /* The writer's: up to here, old payload may lie where a word goes. */
    struct ppi_contest stores; /* The writer's: ordinary ones, or their rival past the caches. */
};

struct ppi_ring_entry {
    unsigned kind;
    uint32_t size;
    const uint8_t *bytes; /* Aligned to 8. */
};

static inline uint64_t ppi_ring_span(uint64_t size)
{
    return ppi_round_up(PPI_RING_WORD + size, PPI_CACHE_LINE);
}

static inline uint64_t ppi_ring_offset(const struct ppi_ring *ring)
{
    return ring->position & (ring->size - 1);
}

static inline _Atomic uint64_t *ppi_ring_word(const struct ppi_ring *ring, uint64_t position)
{
    return (_Atomic uint64_t *)(void *)(ring->bytes + (position & (ring->size - 1)));
}

static inline uint64_t ppi_ring_stamp(uint64_t position)
{
    return (position / PPI_CACHE_LINE + 1) << (PPI_RING_KIND_BITS + PPI_RING_SIZE_BITS);
}

static inline bool ppi_ring_has_room(struct ppi_ring *ring, uint64_t size)
{
    uint64_t span = ppi_ring_span(size), to_end = ring->size - ppi_ring_offset(ring);
    /* One line more, for the next entry's word. */
    uint64_t end = ring->position + (span > to_end ? to_end : 0) + span + PPI_CACHE_LINE;
    if (PPI_UNLIKELY(end > ring->known_consumed + ring->size))
        /* Acquire: the reader is done with what is about to be overwritten. */
        ring->known_consumed = atomic_load_explicit(ring->consumed, memory_order_acquire);
    return end <= ring->known_consumed + ring->size;
}

static inline void ppi_ring_publish(struct ppi_ring *ring, unsigned kind, uint64_t size)
{
    uint64_t start = ring->position, span = ppi_ring_span(size);
    ring->position += span;
    /* Old payload could pass for a ready word. An old word cannot, so a stream of one-line entries
     * needs no clearing, and never takes the next line away from the reader. */
    if (ring->position < ring->stale_until)
        atomic_store_explicit(ppi_ring_word(ring, ring->position), 0, memory_order_relaxed);
    if (span > PPI_CACHE_LINE)
        ring->stale_until = ring->position + ring->size;
    /* Release: a reader that sees the word must see the entry, and the clearing. */
    atomic_store_explicit(ppi_ring_word(ring, start),
                          ppi_ring_stamp(start) | (uint64_t)kind << PPI_RING_SIZE_BITS | size,
                          memory_order_release);
}

/* For a long copy into a shared ring. */
void ppi_ring_stream(struct ppi_ring *ring, void *to, const void *from, size_t size);

/* Writes one entry from two parts, which together are at most a quarter of the ring. */
static inline bool ppi_ring_write(struct ppi_ring *ring, unsigned kind, const void *front,
                                  size_t front_size, const void *back, size_t back_size)
{
    uint64_t size = front_size + back_size;
    if (!ppi_ring_has_room(ring, size))
        return false;
    uint64_t to_end = ring->size - ppi_ring_offset(ring);
    if (PPI_UNLIKELY(ppi_ring_span(size) > to_end))
        ppi_ring_publish(ring, PPI_RING_SKIP, to_end - PPI_RING_WORD);

    /* The first line last, because the reader keeps pulling that one away. */
    uint8_t *place = ring->bytes + ppi_ring_offset(ring) + PPI_RING_WORD;
    if (PPI_UNLIKELY(back_size >= PPI_RING_STREAM_FROM) && ring->is_shared)
        ppi_ring_stream(ring, place + front_size, back, back_size);
    else
        ppi_copy(place + front_size, back, back_size);
    ppi_copy(place, front, front_size);
    ppi_ring_publish(ring, kind, size);
    return true;
}

static inline bool ppi_ring_is_empty(const struct ppi_ring *ring)
{
    /* Acquire: pairs with the writer's release. */
    uint64_t word = atomic_load_explicit(ppi_ring_word(ring, ring->position), memory_order_acquire);
    return (word ^ ppi_ring_stamp(ring->position)) >> (PPI_RING_KIND_BITS + PPI_RING_SIZE_BITS) !=
           0;
}

/* From a ring that is not empty. The entry stays valid until ppi_ring_free_space. False if it runs
 * past the end of the ring, which no sound writer does. */
static inline bool ppi_ring_read(struct ppi_ring *ring, struct ppi_ring_entry *entry)
{
    uint64_t word = atomic_load_explicit(ppi_ring_word(ring, ring->position), memory_order_relaxed);
    uint64_t offset = ppi_ring_offset(ring);
    *entry = (struct ppi_ring_entry){
        .kind = (word >> PPI_RING_SIZE_BITS) & ((1U << PPI_RING_KIND_BITS) - 1),
        .size = word & ((1U << PPI_RING_SIZE_BITS) - 1),
        .bytes = ring->bytes + offset + PPI_RING_WORD,
    };
    ring->position += ppi_ring_span(entry->size);
    return offset + ppi_ring_span(entry->size) <= ring->size;
}

/* Gives what was read back to the writer, an eighth of the ring at a time. Returns whether it did.
 */
static inline bool ppi_ring_free_space(struct ppi_ring *ring)
{
    if (ring->position - ring->known_consumed < ring->size / 8)
        return false;
    ring->known_consumed = ring->position;
    /* Release: our reads come before the writer's next writes. */
    atomic_store_explicit(ring->consumed, ring->position, memory_order_release);
    return true;
}

#endif
