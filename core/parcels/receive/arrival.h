/* An arrival is a parcel that needs memory of its own at the receiver. It exists from the parcel's
 * announcement until the parcel is handled and released. wire.h describes the packed payload, and
 * the borrowed chunks that stay at the sender until they are fetched. */
#pragma once

#include "core/link/routes/stripes.h"
#include "core/state/threads/work_item.h"

/* An arrival passes through these stages in order. */
enum ppi_stage {
    PPI_ANNOUNCED, /* Waits for enough of an eager payload, or for the budget. */
    PPI_FETCHING_PACKED,
    PPI_UNPLACED, /* Waits for its placer. */
    PPI_FETCHING_CHUNKS,
    PPI_COMPLETE, /* Has arrived whole, or has failed for good. */
};

struct ppi_arrival {
    struct ppi_list node; /* In the peer's inbox. */
    pp_parcel parcel;
    struct ppi_peer *peer;
    /* NULL for small parcels that had to wait, whose records are then in `packed`. */
    const struct ppi_action *action;
    pp_placer placer; /* NULL unless there are chunks to place. */
    struct ppi_announcement announced;
    enum ppi_stage stage;
    bool is_deferred; /* The placer's last answer was PP_AGAIN. */
    bool is_parked;   /* It may wait for long, so its charge does not count as under way. */
    bool is_searched; /* ordered.c has moved its replies ahead already. */
    bool is_placed;   /* The placer returned PP_OK, so the handler runs whatever happens. */

    bool may_be_unplaced; /* The program may want its memory back early: see ppi_fetch_unplace. */
    bool is_declined;     /* See ppi_fetch_decline. */

    uint8_t *packed;
    uint64_t packed_filled;  /* How many bytes of `packed` have come. */
    uint64_t packed_handled; /* How many bytes of small parcels have been handled. */
    pp_chunk *chunks;
    /* The first placed chunk that is not yet filled from the packed payload, and the chunk's offset
     * in that payload. */
    size_t filling;
    uint64_t filling_offset;
    uint8_t *landing; /* The buffer for borrowed chunks, if there is no placer. */

    uint32_t credits; /* The credits that it withholds from the peer. */
    uint64_t charge;  /* The bytes that it takes of the budget. */

    /* For fetch.c: the range that is not yet cut into stripes, and the stripes yet to land. */
    size_t next_part, end_part;
    uint64_t next_offset;
    struct ppi_striping striping;
    unsigned stripes_cut; /* From `next_part`. */
    struct ppi_list stripes;
    unsigned stripe_count, pull_count;
    unsigned bounce_count; /* How many of the stripes have a bounce buffer. */
    /* Where the parts land, or NULL outside a fetch. The library's memory is a single buffer, and
     * placed chunks are one buffer each. */
    struct ppi_buffer *buffers;
    size_t buffer_count;
    struct ppi_fetch_time fetch; /* Its `bytes` is 0 until the first stripe is cut. */

    /* For keep.c. Once the arrival is kept, the lock of its table guards these members. */
    struct ppi_entry entry;
    pp_call_id unanswered;
    struct ppi_work_item refusal;
    struct ppi_arrival *next_released;
    unsigned keeps; /* The program's reference count. */
    bool is_kept, is_held_by_lane;
    bool holds_peer; /* It was kept as a call. Otherwise its peer may have been freed. */

    uint64_t flow; /* The id of its flow in a trace. */
};

/* Returns NULL unless the parcel has chunks to place. */
static inline pp_placer ppi_placer_for(const struct ppi_action *action,
                                       const struct ppi_announcement *announced)
{
    return announced->chunk_count > 0 && (announced->offer || !action->places_only_offers)
               ? action->placer
               : NULL;
}

/* Returns NULL if memory has run out. */
struct ppi_arrival *ppi_arrival_new(struct ppi_peer *peer, const struct ppi_action *action,
                                    const struct ppi_announcement *announced);
/* With a NULL pool, this is safe from any thread, and after the peer is freed. */
void ppi_arrival_free(struct ppi_arrival *arrival, struct ppi_pool *pool);

/* Whether an announcement's sizes agree with each other. */
bool ppi_announcement_is_valid(const struct ppi_announcement *announced);

/* The offset of the chunk entries in the packed payload. They follow the body. */
static inline uint64_t ppi_entries_offset(const struct ppi_announcement *announced)
{
    return ppi_round_up(announced->body_size, PPI_ALIGNMENT);
}

/* The offset of the copied chunks, which follow the chunk entries. */
static inline uint64_t ppi_copies_offset(const struct ppi_announcement *announced)
{
    return ppi_entries_offset(announced) + announced->chunk_count * sizeof(struct ppi_chunk_entry);
}

/* Sets the parcel's body and the sizes of its chunks, once the packed payload has come as far as
 * ppi_copies_offset. Fails with PP_ERR_MEMORY, or with PP_ERR_PROVIDER if the entries contradict
 * the announcement. */
pp_status ppi_arrival_unpack(struct ppi_arrival *arrival);
const struct ppi_chunk_entry *ppi_arrival_entries(const struct ppi_arrival *arrival);
/* Without a placer: points the chunks into the packed payload and the landing buffer. */
void ppi_arrival_place(struct ppi_arrival *arrival);
/* After a placer returned PP_OK: copies what has come of the copied chunks to their places. Returns
 * false if the placer left a chunk with no place. */
bool ppi_arrival_take_places(struct ppi_arrival *arrival);
/* Stores the next bytes of the packed payload. They go straight to the chunks if those are
 * placed. */
void ppi_arrival_fill(struct ppi_arrival *arrival, const uint8_t *bytes, size_t size);
