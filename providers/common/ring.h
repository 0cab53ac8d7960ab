/* A single-producer, single-consumer ring buffer, whose two ends may be in different processes.
 *
 * An entry starts on a cache line, with a header word that marks it ready. So a short entry moves
 * between cores in the very line that the reader is polling, and the reader has no shared index to
 * fetch first. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/bytes.h"
#include "providers/common/tuner.h"

/* From high bits to low, the header word has a stamp, the entry's kind and the entry's size. The
 * stamp counts cache lines since the ring was made, so a word from an earlier lap never matches. */
enum { PPI_RING_WORD = 8, PPI_RING_SIZE_BITS = 20, PPI_RING_KIND_BITS = 4 };

/* How many bytes of an entry share the header word's cache line. */
enum { PPI_RING_LINE = PPI_CACHE_LINE - PPI_RING_WORD };

/* A payload of at least this size may be written with non-temporal stores. */
enum { PPI_RING_STREAM_FROM = 3 * PPI_KIB };

/* The kind of the padding that fills the end of the ring when an entry does not fit there. The
 * user's kinds are larger. */
enum { PPI_RING_SKIP = 0 };

/* One end of a ring. Positions count bytes since the ring was made, and never wrap. The ring's
 * memory starts as zeros. */
struct ppi_ring {
    uint8_t *bytes;
    uint64_t size; /* A power of two, and at most 1 << PPI_RING_SIZE_BITS. */
    uint64_t position;
    bool is_shared;             /* For the writer: the reader is in another process. */
    _Atomic uint64_t *consumed; /* The position up to which the reader has freed the ring. */
    uint64_t known_consumed;    /* The value of `consumed` that this end last read or wrote. */
    /* For the writer: chooses between ordinary and non-temporal stores. */
    struct ppi_tuner store_tuner;
};

struct ppi_ring_entry {
    unsigned kind;
    uint32_t size;
    const uint8_t *bytes; /* Aligned to 8 bytes. */
};

/* How many bytes of the ring an entry of this size takes. */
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

static inline bool ppi_ring_is_free_to(struct ppi_ring *ring, uint64_t position)
{
    /* The writer may also touch the next entry's header word, so one more line must be free. */
    const uint64_t end = position + PPI_CACHE_LINE;
    if (PPI_LIKELY(end <= ring->known_consumed + ring->size))
        return true;
    /* Acquire pairs with the release in ppi_ring_free_space: the reader has finished with the bytes
     * that we are about to overwrite. */
    ring->known_consumed = atomic_load_explicit(ring->consumed, memory_order_acquire);
    return end <= ring->known_consumed + ring->size;
}

static inline bool ppi_ring_has_room(struct ppi_ring *ring, uint64_t size)
{
    uint64_t span = ppi_ring_span(size), to_end = ring->size - ppi_ring_offset(ring);
    return ppi_ring_is_free_to(ring, ring->position + (span > to_end ? to_end : 0) + span);
}

/* Returns where the bytes of a one-line entry go, or NULL if the ring has no room for one. */
static inline void *ppi_ring_slot(struct ppi_ring *ring)
{
    return PPI_LIKELY(ppi_ring_is_free_to(ring, ring->position + PPI_CACHE_LINE))
               ? ring->bytes + ppi_ring_offset(ring) + PPI_RING_WORD
               : NULL;
}

static inline bool ppi_ring_is_ready(uint64_t word, uint64_t position)
{
    return (word ^ ppi_ring_stamp(position)) >> (PPI_RING_KIND_BITS + PPI_RING_SIZE_BITS) == 0;
}

/* Marks the entry at the writer's position as ready, and moves past it. */
static inline void ppi_ring_publish(struct ppi_ring *ring, unsigned kind, uint64_t size)
{
    const uint64_t start = ring->position, end = start + ppi_ring_span(size);
    _Atomic uint64_t *word = ppi_ring_word(ring, start), *next = ppi_ring_word(ring, end);
    /* Old payload could look like the next entry's header word. We clear that word only if it does,
     * because a store would take the line away from the reader, who is about to poll it. */
    if (PPI_UNLIKELY(ppi_ring_is_ready(atomic_load_explicit(next, memory_order_relaxed), end)))
        atomic_store_explicit(next, ~ppi_ring_stamp(end), memory_order_relaxed);
    /* Release: a reader that sees the header word must also see the entry and the cleared word. */
    atomic_store_explicit(word, ppi_ring_stamp(start) | (uint64_t)kind << PPI_RING_SIZE_BITS | size,
                          memory_order_release);
    ring->position = end;
}

/* Prefetches for writing the lines that lie `from` to `to` bytes past the writer's position. That
 * starts to take them out of the reader's cache. */
static inline void ppi_ring_prefetch_for_write(const struct ppi_ring *ring, uint64_t from,
                                               uint64_t to)
{
    for (uint64_t ahead = from; ahead < to; ahead += PPI_CACHE_LINE)
        ppi_prefetch_to_write(ppi_ring_word(ring, ring->position + ahead));
}

/* Copies a long payload into a shared ring, with whichever kind of store is faster at present. */
void ppi_ring_stream(struct ppi_ring *ring, void *to, const void *from, size_t size);

/* Writes one entry from two parts, which together are at most a quarter of the ring. Returns false
 * if the ring has no room. */
static inline bool ppi_ring_write(struct ppi_ring *ring, unsigned kind, const void *front,
                                  size_t front_size, const void *back, size_t back_size)
{
    uint64_t size = front_size + back_size;
    if (!ppi_ring_has_room(ring, size))
        return false;
    uint64_t to_end = ring->size - ppi_ring_offset(ring);
    if (PPI_UNLIKELY(ppi_ring_span(size) > to_end))
        ppi_ring_publish(ring, PPI_RING_SKIP, to_end - PPI_RING_WORD);

    /* The first line is written last, because the polling reader keeps taking that line away. */
    uint8_t *place = ring->bytes + ppi_ring_offset(ring) + PPI_RING_WORD;
    const size_t first = ppi_min(back_size, PPI_RING_LINE - ppi_min(front_size, PPI_RING_LINE));
    if (back_size > first) {
        const uint8_t *rest = (const uint8_t *)back + first;
        if (PPI_UNLIKELY(back_size >= PPI_RING_STREAM_FROM) && ring->is_shared)
            ppi_ring_stream(ring, place + front_size + first, rest, back_size - first);
        else
            ppi_copy(place + front_size + first, rest, back_size - first);
    }
    ppi_copy(place + front_size, back, first);
    ppi_copy(place, front, front_size);
    ppi_ring_publish(ring, kind, size);
    return true;
}

static inline bool ppi_ring_is_empty(const struct ppi_ring *ring)
{
    /* Acquire pairs with the release in ppi_ring_publish. */
    uint64_t word = atomic_load_explicit(ppi_ring_word(ring, ring->position), memory_order_acquire);
    return !ppi_ring_is_ready(word, ring->position);
}

/* Takes the next entry from a ring that is not empty. The entry stays valid until
 * ppi_ring_free_space. Returns false if the entry runs past the end of the ring, which means that
 * the writer is corrupt. */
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

/* Takes the next entry only if it is ready, is of this kind and fits one line. The ring may be
 * empty. */
static inline bool ppi_ring_read_line(struct ppi_ring *ring, unsigned kind,
                                      struct ppi_ring_entry *entry)
{
    /* Acquire pairs with the release in ppi_ring_publish. */
    const _Atomic uint64_t *word = ppi_ring_word(ring, ring->position);
    const uint64_t size = atomic_load_explicit(word, memory_order_acquire) -
                          (ppi_ring_stamp(ring->position) | (uint64_t)kind << PPI_RING_SIZE_BITS);
    if (size > PPI_RING_LINE)
        return false;
    *entry = (struct ppi_ring_entry){kind, (uint32_t)size, (const uint8_t *)(word + 1)};
    ring->position += PPI_CACHE_LINE;
    return true;
}

static inline bool ppi_ring_has_space_to_free(const struct ppi_ring *ring)
{
    return ring->position - ring->known_consumed >= ring->size / 8;
}

/* Returns the entries that were read to the writer, once they add up to an eighth of the ring.
 * Returns whether it did so. */
static inline bool ppi_ring_free_space(struct ppi_ring *ring)
{
    if (!ppi_ring_has_space_to_free(ring))
        return false;
    ring->known_consumed = ring->position;
    /* Release: our reads of the entries come before the writer's next writes. */
    atomic_store_explicit(ring->consumed, ring->position, memory_order_release);
    return true;
}
