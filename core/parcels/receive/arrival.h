/* An arrival: a parcel that needs memory of its own at the receiver, from its announcement until
 * it is handled and released. */
#ifndef PPI_ARRIVAL_H
#define PPI_ARRIVAL_H

#include "core/link/routes/stripes.h"
#include "core/state/threads/work_item.h"

/* An arrival passes through these in order. */
enum ppi_stage {
    PPI_ANNOUNCED, /* Waits for enough of a pushed head, and for the budget. */
    PPI_FETCHING_PACKED,
    PPI_UNPLACED, /* Waits for its placer. */
    PPI_FETCHING_CHUNKS,
    PPI_COMPLETE, /* Whole, or failed for good. */
};

struct ppi_arrival {
    struct ppi_list node; /* In the peer's inbox. */
    pp_parcel parcel;
    struct ppi_peer *peer;
    /* NULL for small parcels that had to wait: the head then holds their records. */
    const struct ppi_action *action;
    pp_placer placer; /* NULL unless it has chunks to place. */
    struct ppi_announcement announced;
    enum ppi_stage stage;
    bool is_deferred; /* The placer said PP_AGAIN, and nothing else since. */
    bool is_parked;   /* It may wait for long, so its charge is not counted as under way. */
    bool is_searched; /* ordered.c has taken the replies out of it. */
    bool is_placed;   /* The placer said yes, so the handler runs whatever happens. */

    uint8_t *packed;
    uint64_t packed_filled;  /* How much of it has come. */
    uint64_t packed_handled; /* Of the records of small parcels. */
    pp_chunk *chunks;
    /* The first placed chunk that is not filled from the head yet, and where it starts there. */
    size_t filling;
    uint64_t filling_offset;
    uint8_t *landing; /* For borrowed chunks that no placer placed. */

    uint32_t credits; /* Withheld from the peer. */
    uint64_t charge;  /* Against the budget. */

    /* fetch.c: what is not yet cut into stripes, and those that have not landed. */
    size_t next_part, end_part;
    uint64_t next_offset;
    struct ppi_striping striping;
    unsigned stripes_cut; /* From that part. */
    struct ppi_list stripes;
    unsigned stripe_count;
    struct ppi_fetch_time fetch; /* It has no bytes until the first stripe is cut. */

    /* keep.c, under its table's lock once it is kept. */
    struct ppi_entry entry;
    pp_call_id unanswered;
    struct ppi_work_item refusal;
    unsigned keeps; /* The program's. */
    bool is_kept, is_held_by_lane;

    uint64_t flow; /* trace.c */
};

/* NULL if memory has run out. */
struct ppi_arrival *ppi_arrival_new(struct ppi_peer *peer, const struct ppi_action *action,
                                    const struct ppi_announcement *announced);
/* With no pool it may be called from any thread, and after the peer is gone. */
void ppi_arrival_free(struct ppi_arrival *arrival, struct ppi_pool *pool);

/* Whether an announcement's sizes agree with each other. */
bool ppi_announcement_is_valid(const struct ppi_announcement *announced);

/* Where the list of chunks starts in the head, after the body. */
static inline uint64_t ppi_entries_offset(const struct ppi_announcement *announced)
{
    return ppi_round_up(announced->body_size, PPI_ALIGNMENT);
}

/* Where the copied chunks start, after that list. */
static inline uint64_t ppi_copies_offset(const struct ppi_announcement *announced)
{
    return ppi_entries_offset(announced) + announced->chunk_count * sizeof(struct ppi_chunk_entry);
}

/* With the head here up to that, sets the parcel's body and the sizes of its chunks. PP_ERR_MEMORY,
 * or PP_ERR_PROVIDER if the head contradicts the announcement. */
pp_status ppi_arrival_unpack(struct ppi_arrival *arrival);
const struct ppi_chunk_entry *ppi_arrival_entries(const struct ppi_arrival *arrival);
/* Points the chunks into the head and the landing. */
void ppi_arrival_place(struct ppi_arrival *arrival);
/* After a placer said yes: copies there what has come of the chunks in the head. False if the
 * placer left one out. */
bool ppi_arrival_take_places(struct ppi_arrival *arrival);
/* Stores the next bytes of the head, which go straight to the chunks if those are placed. */
void ppi_arrival_fill(struct ppi_arrival *arrival, const uint8_t *bytes, size_t size);

#endif
