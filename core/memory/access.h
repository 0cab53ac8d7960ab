/* An access is one put, get or atomic at its origin, from when it is accepted until its last part
 * completes. */
#pragma once

#include "core/link/routes/stripes.h"
#include "core/memory/remote.h"
#include "core/memory/serve.h"
#include "core/parcels/grant.h"
#include "core/state/threads/completion.h"

/* A put of at most this many bytes is buffered, so the program may reuse its memory at once. */
enum { PPI_COPIED_PUT = 64 };

/* The program's arguments, which have been checked against the pp_remote. */
struct ppi_access_args {
    enum ppi_opcode opcode;
    uint64_t region, offset, size;
    uint8_t *local; /* The local buffer, or an atomic's `previous`. */
    uint64_t value, expected;
};

/* A range of an access's bytes, counted from the start of the access. */
struct ppi_range {
    uint64_t start, size;
};

struct ppi_access {
    struct ppi_list node; /* On a list while the access has a part to start. */
    struct ppi_peer *peer;
    struct ppi_access_args args;
    /* NULL unless the access is of many spans. `args` then has only their total size, and the
     * access's bytes are those of the spans one after another. */
    struct ppi_spans *spans;
    struct ppi_completion *completion;
    /* NULL if all parts go as requests, or the target is this rank. */
    struct ppi_attachment *attachment;
    pp_status status;
    uint32_t number;

    uint64_t started;            /* The bytes before this offset have been started. */
    struct ppi_list retransmits; /* Parts that a broken link lost, and that must be sent again. */
    /* The parts that have started and not ended. */
    unsigned in_flight;
    /* How many of those parts went by RMA. The last part must wait for them. It need not wait for
     * requests, which arrive in order. */
    unsigned rma_in_flight;
    /* The last part has yet to start. It carries the signal, or is the only part of an empty
     * access. */
    bool needs_last_part;
    /* The rest goes as requests, because the local buffer cannot be registered, or because earlier
     * parts have gone that way. */
    bool needs_requests;
    /* Nobody waits for the access. It is kept only for retransmission, until the owner acknowledges
     * its signal. */
    bool is_retained;
    /* What the access adds to the lane's backlog, if a callback began it. */
    uint64_t backlog;
    struct ppi_striping striping;
    struct ppi_buffer buffer; /* The local side. It is empty up to PPI_COPIED_PUT bytes. */
    uint8_t copy[PPI_COPIED_PUT];
};

/* The state of the read that follows a part's write, on a rail that acknowledges early. */
enum ppi_flush { PPI_NO_FLUSH, PPI_FLUSH_DUE, PPI_FLUSH_POSTED };

/* A range of an access that is in flight, as a request or by RMA. */
struct ppi_part {
    struct ppi_list node;
    struct ppi_access *access;
    struct ppi_range range;
    bool is_last;
    struct ppi_buffer unread; /* For a request: where the rest of its answer goes. */

    /* Only rma.c uses the remaining members. */
    struct ppi_operation operation;
    struct ppi_grant grant;
    struct ppi_stripe stripe;
    struct ppi_route *route;
    uint32_t epoch, signal_number;
    bool is_posted, has_landed;
    enum ppi_flush flush;
    uint8_t flushed_byte; /* Where the flush reads to. */
};

/* The result of an attempt to start a part. */
enum ppi_attempt {
    PPI_PART_CONTINUE,  /* The part started, or the access has failed or changed its method. */
    PPI_PART_BLOCKED,   /* There is no room. The peer is scheduled when there may be. */
    PPI_PART_ATTACHING, /* The access waits for the owner's answer to ATTACH. */
    PPI_PART_YIELD,     /* The access has bytes to copy, but the allowance is used up. */
};

/* Accepts an access, and never blocks. If this fails, `done` never runs. `spans` is NULL, or has
 * `span_count` spans that make up the access. */
pp_status ppi_access_begin(struct ppi_peer *peer, const struct ppi_access_args *args,
                           const pp_span *spans, size_t span_count, bool needs_attachment,
                           pp_done done);

/* Stops counting the access towards `max_backlog`. */
void ppi_access_leave_backlog(struct ppi_access *access);

void ppi_accesses_init(struct ppi_peer *peer);

/* Whether an access to the peer has yet to finish. */
static inline bool ppi_has_accesses(const struct ppi_peer *peer)
{
    return peer->memory.pending > 0;
}

/* Whether an RMA operation to the peer has yet to be confirmed. */
static inline bool ppi_has_accesses_in_flight(const struct ppi_peer *peer)
{
    return !ppi_list_is_empty(&peer->memory.rma_in_flight);
}

/* Whether ppi_accesses_start may have something to do. */
static inline bool ppi_accesses_may_start(const struct ppi_peer *peer)
{
    return ppi_has_accesses(peer) || peer->memory.awaits_room;
}

/* The sequence number of the latest access to the peer. */
static inline uint32_t ppi_last_access(const struct ppi_peer *peer)
{
    return peer->memory.last_access;
}

/* Whether an access from outside a callback would be accepted. */
bool ppi_has_room_to_access(const struct ppi_peer *peer);
/* Whether every access up to this sequence number needs no more from this lane than that it reads
 * the peer's answer. */
bool ppi_accesses_have_left(const struct ppi_peer *peer, uint32_t number);

/* Starts the parts that waited for room. */
void ppi_accesses_start(struct ppi_peer *peer);
/* Copies the lane's next slice, if it is this peer's turn. Once the peer is lost and its links are
 * closed, fails all accesses to the peer. */
void ppi_accesses_progress(struct ppi_peer *peer);
/* Requeues the accesses that waited for ATTACHED. */
void ppi_accesses_end_attaching(struct ppi_peer *peer);

/* ---- For request.c, copy.c and rma.c ---- */

/* The bytes to start next. The range is empty if only the last part remains. */
struct ppi_range ppi_access_next(const struct ppi_access *access);
/* Whether a part with the next `size` bytes would be the last part: no other bytes remain, and no
 * RMA operation is in flight. */
bool ppi_access_would_end(const struct ppi_access *access, uint64_t size);
/* Records that the next `size` bytes have started. */
void ppi_access_consume(struct ppi_access *access, uint64_t size, bool is_last);

/* Makes a part for the next `size` bytes. If memory has run out, fails the access and returns
 * NULL. */
struct ppi_part *ppi_part_new(struct ppi_access *access, uint64_t size, bool is_last);
/* Frees a part that is on no list. */
void ppi_part_free(struct ppi_part *part);
/* Records that the part has started, and appends the part to `list`. */
void ppi_part_note_start(struct ppi_part *part, struct ppi_list *list);
/* Ends a part that has started. The status PP_AGAIN has the part retransmitted. */
void ppi_part_end(struct ppi_part *part, pp_status status);

/* Counts bytes of an access that have moved outside any frame. */
static inline void ppi_count_accessed(struct ppi_peer *peer, const struct ppi_access_args *args,
                                      uint64_t bytes)
{
    *(args->opcode == PPI_GET ? &peer->bytes_received : &peer->bytes_sent) += bytes;
}

static inline unsigned ppi_access_count(const struct ppi_peer *peer)
{
    return peer->memory.pending;
}
