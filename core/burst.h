/* Coalescing: the first parcel after a pause leaves at once, and those that follow share frames. */
#ifndef PPI_BURST_H
#define PPI_BURST_H

#include "core/outbox.h"

/* A run that no parcel can join. No action has this id. */
#define PPI_NO_RUN UINT64_MAX

static inline uint64_t ppi_run_of(pp_action action, size_t size)
{
    return (uint64_t)action << 32 | size;
}

static inline bool ppi_burst_fits(const struct ppi_burst *burst, size_t size)
{
    return (uintptr_t)burst->end - (uintptr_t)burst->cursor >= size;
}

/* Returns where the padded `size` bytes go. They must fit. */
static inline void *ppi_burst_claim(struct ppi_burst *burst, size_t size)
{
    uint8_t *place = burst->cursor;
    burst->cursor += size;
    /* The padding travels too, and must not carry old contents of the heap. */
    memset(place + size - PPI_ALIGNMENT, 0, PPI_ALIGNMENT);
    return place;
}

static inline void ppi_burst_begin_record(struct ppi_burst *burst, struct ppi_record record,
                                          uint64_t run)
{
    burst->record = (struct ppi_record *)burst->cursor;
    *burst->record = record;
    burst->cursor += sizeof record;
    burst->run = run;
    burst->count = record.count;
}

/* Whether a record with this much content should leave now, not wait for more. If so, call
 * ppi_burst_left once it has. */
bool ppi_burst_is_urgent(struct ppi_peer *peer, size_t content);
void ppi_burst_left(struct ppi_peer *peer);

/* Whether the lane has made progress, or was seen to pause, since a parcel last left at once. */
static inline bool ppi_burst_is_over(const struct ppi_peer *peer)
{
    return peer->burst.number != peer->lane->burst;
}

/* One store, so that a copy of it need not wait for three. */
static inline uint64_t ppi_record_word(struct ppi_record record)
{
    return record.action | (uint64_t)record.size << 32 | (uint64_t)record.count << 48;
}

/* Sends an urgent parcel without building its frame, if the link allows that. */
static inline __attribute__((always_inline)) bool ppi_burst_send_alone(struct ppi_peer *peer,
                                                                       struct ppi_record record,
                                                                       pp_call_id call,
                                                                       const void *body)
{
    struct {
        struct ppi_header header;
        uint64_t record, call;
    } front;
    front.record = ppi_record_word(record);
    size_t front_size = sizeof front - sizeof call;
    if (call) {
        front.call = call;
        front_size = sizeof front;
    }
    if (peer->burst.frame ||
        !ppi_outbox_send_parts(peer, PPI_FRAME_PARCELS, &front, front_size, body, record.size))
        return false;
    ppi_burst_left(peer);
    return true;
}

/* Adds a record that no other joins, and returns where its content goes. NULL if memory has run
 * out. `content` is a multiple of PPI_ALIGNMENT. */
void *ppi_burst_add_record(struct ppi_peer *peer, struct ppi_record record, size_t content);

/* Passes the open frame, if there is one, to the outbox. */
void ppi_burst_seal(struct ppi_peer *peer);
/* The same, but only if it can leave: until then it may as well fill up. */
void ppi_burst_flush(struct ppi_peer *peer);
void ppi_burst_discard(struct ppi_peer *peer);

#endif
