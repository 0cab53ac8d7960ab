/* An access: a put, a get or an atomic, from when it is accepted until its last part is over. */
#ifndef PPI_ACCESS_H
#define PPI_ACCESS_H

#include "core/link/routes/stripes.h"
#include "core/memory/remote.h"
#include "core/memory/serve.h"
#include "core/parcels/grant.h"
#include "core/state/threads/completion.h"

enum { PPI_COPIED_PUT = 64 };

/* An access as the program gave it, checked against its pp_remote. */
struct ppi_access_args {
    enum ppi_opcode opcode;
    uint64_t region, offset, size;
    uint8_t *local; /* An atomic's `previous`. */
    uint64_t value, expected;
};

/* Of an access's bytes. */
struct ppi_range {
    uint64_t start, size;
};

struct ppi_access {
    struct ppi_list node; /* While it has a part to start. */
    struct ppi_peer *peer;
    struct ppi_access_args args;
    struct ppi_completion *completion;
    struct ppi_attachment *attachment; /* NULL if it goes by requests, or to this rank. */
    pp_status status;
    uint32_t number;

    uint64_t cut;          /* The bytes before this are in parts. */
    struct ppi_list again; /* Parts that a link lost. */
    unsigned under_way;
    unsigned moving; /* Those on a link. Requests need no waiting for, as they keep their order. */
    bool owes_last;  /* The part with the signal, or the only one of an empty access. */
    /* Nobody waits for it. It is kept only in case its link breaks before the peer has it. */
    bool is_retained;
    bool is_backlog;
    struct ppi_striping striping;
    uint8_t copy[PPI_COPIED_PUT];
};

/* A range that is under way, as a request or on a link. */
struct ppi_part {
    struct ppi_list node;
    struct ppi_access *access;
    struct ppi_range range;
    bool is_last;

    /* rma.c */
    struct ppi_operation operation;
    struct ppi_grant grant;
    struct ppi_stripe stripe;
    struct ppi_route *route;
    uint32_t epoch, signal_number;
    bool is_posted, has_landed;
};

/* What came of an attempt to start a part. */
enum ppi_attempt {
    PPI_GO_ON,     /* It was started, or the access has failed or found another way. */
    PPI_HELD_UP,   /* The peer is tended when that may have changed. */
    PPI_ATTACHING, /* The owner has been asked. */
    PPI_YIELDING,  /* It has bytes to copy, and this call has copied enough. */
};

/* Never blocks. After a failure `done` never runs. */
pp_status ppi_access_begin(struct ppi_peer *peer, const struct ppi_access_args *args,
                           bool needs_attachment, pp_done done);

/* It no longer counts towards `max_backlog`. */
void ppi_access_leave_backlog(struct ppi_access *access);

void ppi_accesses_init(struct ppi_peer *peer);

/* Whether an access to the peer has yet to finish. */
static inline bool ppi_has_accesses(const struct ppi_peer *peer)
{
    return peer->memory.pending > 0;
}

/* Whether a part of an access is on a link, and has yet to be confirmed. */
static inline bool ppi_has_accesses_in_flight(const struct ppi_peer *peer)
{
    return !ppi_list_is_empty(&peer->memory.moving);
}

/* Whether ppi_accesses_start may have something to do. */
static inline bool ppi_accesses_may_start(const struct ppi_peer *peer)
{
    return ppi_has_accesses(peer) || peer->memory.awaits_room;
}

/* The number of the latest access to the peer. */
static inline uint32_t ppi_last_access(const struct ppi_peer *peer)
{
    return peer->memory.last_access;
}

/* Whether an access from outside a callback would be accepted. */
bool ppi_has_room_to_access(const struct ppi_peer *peer);
/* Whether none up to this number needs more from this lane than to read the peer's answer. */
bool ppi_accesses_have_left(const struct ppi_peer *peer, uint32_t number);

/* Starts the parts that waited for room. */
void ppi_accesses_start(struct ppi_peer *peer);
/* Copies the lane's next slice if it is this peer's turn. Fails all its accesses once it is lost,
 * and its links are closed. */
void ppi_accesses_progress(struct ppi_peer *peer);
/* Those that waited for the owner's answer are to be tried again. */
void ppi_accesses_end_attaching(struct ppi_peer *peer);

/* ---- For the ways that an access can go ---- */

/* The bytes to start next. Empty if only the last part is owed. */
struct ppi_range ppi_access_next(const struct ppi_access *access);
/* Whether a part of this many of them would be the last: no other is left, or moving. */
bool ppi_access_would_end(const struct ppi_access *access, uint64_t size);
/* That many of them were started. */
void ppi_access_consume(struct ppi_access *access, uint64_t size, bool is_last);

/* For that many of the next bytes. If memory has run out it fails the access, and is NULL. */
struct ppi_part *ppi_part_new(struct ppi_access *access, uint64_t size, bool is_last);
/* For one that could not be started. */
void ppi_part_free(struct ppi_part *part);
/* It was started, and waits on that list. */
void ppi_part_note_start(struct ppi_part *part, struct ppi_list *list);
/* PP_AGAIN has it started again. */
void ppi_part_end(struct ppi_part *part, pp_status status);

#endif
