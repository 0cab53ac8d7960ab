/* The interface between the core and a provider. providers/common/descriptor.h has the rest of what
 * a provider defines.
 *
 * A provider never calls the core: it reports events and changes when it is polled. One thread at a
 * time uses a rail. No operation blocks, except `destroy` and `await_copies`, and no operation
 * touches the thread's last error. */
#pragma once

#include <parcelport.h>

#include "base/error.h"
#include "core/interfaces/wire.h"

struct ppi_device;
struct ppi_route;
struct ppi_operation;

/* Which ranks a provider can reach. */
enum ppi_reach { PPI_REACHES_NETWORK, PPI_REACHES_HOST, PPI_REACHES_SELF };

/* A slot is where a link's next frame can be built in place, in the cache line that the peer
 * polls. */
enum { PPI_SLOT_SIZE = 56 };

enum { PPI_KEY_SIZE = 32 };

/* A provider's own link struct begins with this one. */
struct ppi_link {
    struct ppi_rail *rail;
    struct ppi_route *route; /* The core sets and uses this. */
    uint32_t source;         /* The core sets this to a connected peer's number, and else to 0. */
    bool is_up;              /* Only `connect` sets this, for a link that needs no handshake. */
    bool can_read;           /* `read` works on this link. A failed read may clear this. */
    const char *destination; /* For error messages, such as "10.0.0.2 port 4711". */
    void *slot; /* Where the next frame may be built for `send_slot`, aligned to 8, or NULL. */
};

/* Memory that the ranks of the job may read or write. */
struct ppi_registration {
    uint64_t address, key; /* What a peer needs for a transfer. */
    void *handle;
};

/* What a transfer does with a buffer of this rank's. */
enum ppi_buffer_use {
    PPI_SOURCE,  /* This rank writes from the buffer. */
    PPI_SINK,    /* This rank reads into the buffer. */
    PPI_LANDING, /* A peer writes into the buffer. */
};

/* A rail's registration of a whole buffer. */
struct ppi_hold {
    enum ppi_buffer_use use;
    struct ppi_registration registration; /* Its address is that of the buffer's first byte. */
    void *descriptor;
};

/* One write or read. */
struct ppi_transfer {
    void *local;
    uint64_t size;
    uint64_t address, key;
    /* For a write: the target gets the tag in PPI_EVENT_LANDED once the last byte is in place. With
     * a tag of 0 the target is told nothing, and the write is done only once its bytes are in
     * place, unless the rail has `caps.acks_early`. */
    uint64_t tag;
    /* From a hold that covers `local`. If NULL, the rail registers or copies the bytes itself. */
    void *descriptor;
};

/* The timing of one rendezvous, for a rail with `caps.fetch_tuning`. */
struct ppi_fetch_time {
    uint64_t began, bytes;
    bool prefers_write; /* What the link's `prefers_write` returned when the fetch began. */
};

enum ppi_outcome {
    PPI_COPIED,  /* The memory can be reused at once, and no event follows. */
    PPI_POSTED,  /* One event follows, even if the link breaks or is closed. */
    PPI_NO_ROOM, /* Nothing happened. The rail's descriptor wakes a sleeper once there is room. */
};

enum ppi_event_kind {
    PPI_EVENT_FRAME,  /* A frame has arrived. It is aligned to 8, and valid until `release`. */
    PPI_EVENT_LANDED, /* A peer's write is in place. */
    PPI_EVENT_DONE,   /* A posted operation no longer needs its memory. */
    PPI_EVENT_FAILED, /* As PPI_EVENT_DONE, but the operation may not have taken effect. */
};

struct ppi_event {
    enum ppi_event_kind kind;
    uint32_t size; /* Of a frame. */
    union {
        const void *frame;
        uint64_t tag;
        struct ppi_operation *operation;
    };
    /* For a frame or a write that has landed: the `source` of the link that it came by. A service
     * rail drops the event if that link is closed. */
    uint32_t source;
};

enum ppi_change_kind {
    PPI_LINK_REQUESTED, /* A rank of the job asks for a link. The core accepts or closes it. */
    PPI_LINK_UP,
    PPI_LINK_DOWN,     /* The link broke, or could not be made. The core closes it. */
    PPI_LINK_DECLINED, /* As PPI_LINK_DOWN, because the peer declined the link. */
    PPI_LINK_GONE,     /* As PPI_LINK_DOWN, and no new link can succeed. */
};

struct ppi_change {
    enum ppi_change_kind kind;
    struct ppi_link *link;
    struct ppi_hello hello;  /* Of PPI_LINK_REQUESTED. */
    struct ppi_error reason; /* Why the link ended, for the three kinds that end it. */
};

/* How many of a link's bytes the peer's host has acknowledged. The host does that however busy the
 * rank is. */
enum ppi_link_status {
    PPI_STATUS_UNKNOWN,
    PPI_ALL_ACKED,     /* Every byte, and no operation is posted. */
    PPI_RECEIVER_FULL, /* Every byte that was sent. The rest waits for the peer to make room. */
    PPI_SOME_UNACKED,  /* Some bytes were sent and are not acknowledged. */
    /* The same, where those bytes need a large packet and the link has carried no bulk data yet. */
    PPI_FIRST_BULK_UNACKED,
};

/* What a rail can do beyond sending frames. Each capability names the operations that it needs. The
 * core never calls those on a rail that lacks the capability. */
struct ppi_rail_caps {
    /* A link breaks only when the peer ends, so the core keeps nothing to retransmit. Needs
     * `send_parts`, and `send_slot` if a link ever has a slot. */
    bool lossless;
    /* Sending a payload from where it lies saves a copy. Needs `post_parts`. */
    bool zero_copy_send;

    /* The sender of a rendezvous can write to the receiver's buffer. Needs `register_memory`,
     * `deregister_memory` and `write`. Without this, every link must always have `can_read`. */
    bool write;
    /* The receiver of a rendezvous can read unregistered memory, on a link that has `can_read`.
     * Needs `read`. */
    bool read;
    /* A link measures whether reading or writing is faster. Needs `prefers_write` and
     * `note_fetch`. */
    bool fetch_tuning;

    /* Puts go by RMA. Needs the capability `write`, and more of it: a write may be untagged or
     * injected, and a link reports its tags in order. */
    bool rma_put;
    /* With `rma_put`: a signal travels in a frame behind its bytes, and never as a tag. So no write
     * is injected, and tags need no order. */
    bool signals_in_frames;
    /* Gets go by RMA too. Needs `read_registered`. Without this, a get asks the owner to write. */
    bool rma_get;
    /* The rail lacks FI_DELIVERY_COMPLETE, so an untagged write may be done before its bytes are in
     * place. A read does not pass an earlier write on its link. Needs `rma_get` and
     * `flush_target`. */
    bool acks_early;

    /* Registering is costly, so the core registers whole buffers and packs small chunks. Needs
     * `hold_buffer`, `drop_buffer` and `sweep_buffers`. */
    bool holds_buffers;

    /* A connect can stay silent for long, and the rail can tell a busy rank from a dead host. Needs
     * `host_has_answered`. */
    bool connect_status;
    /* The rail can tell what the peer's host has acknowledged. Needs `link_status`. */
    bool link_status;
};

struct ppi_rail_ops {
    /* ---- Links ---- */

    /* Whether the rank with that address can be reached at all. Any thread may call this. An
     * address of zeros belongs to a rank that lacks the provider. */
    bool (*reaches)(const struct ppi_rail *rail, int rank, const void *address);
    /* Starts to make a link. On failure it sets `error`, and returns PP_ERR_PEER_LOST if no retry
     * can succeed. After any other failure the core tries again. `key` is NULL for a rank, and else
     * the PPI_KEY_SIZE bytes that the connected peer has given this port to prove itself with. */
    pp_status (*connect)(struct ppi_rail *rail, const void *address, const struct ppi_hello *hello,
                         const void *key, struct ppi_link **link, struct ppi_error *error);
    /* For a link that `connect` is still making: whether the peer's host has answered, so that only
     * the rank itself is awaited. May be slow. */
    bool (*host_has_answered)(const struct ppi_link *link);
    /* For a link that is up. Unless the status is unknown, stores a count in `moved` that keeps
     * changing as long as bytes get through, however slowly. May make system calls. */
    enum ppi_link_status (*link_status)(struct ppi_link *link, uint64_t *moved);
    /* Accepts a link that was reported as PPI_LINK_REQUESTED. */
    void (*accept)(struct ppi_link *link);
    /* Frees a link. Afterwards no change is reported for the link, and no transfer on it touches
     * memory, except for a local peer's copy that `is_copying` reports. */
    void (*close)(struct ppi_link *link);
    /* Returns false if no link has changed. The core calls this now and then, not on every poll. */
    bool (*next_change)(struct ppi_rail *rail, struct ppi_change *change);

    /* ---- Frames. A link delivers them whole and in order, until it breaks. ---- */

    /* With no `operation`, the frame is a bare header, and the result is never PPI_POSTED. */
    enum ppi_outcome (*send)(struct ppi_link *link, const void *frame, size_t size,
                             struct ppi_operation *operation);
    /* Copies one frame from two parts. Returns false if there is no room. */
    bool (*send_parts)(struct ppi_link *link, const void *front, size_t front_size,
                       const void *back, size_t back_size);
    /* Posts one frame from two parts, with no copy. The result is never PPI_COPIED. */
    enum ppi_outcome (*post_parts)(struct ppi_link *link, const void *front, size_t front_size,
                                   const void *back, size_t back_size,
                                   struct ppi_operation *operation);
    /* Sends the frame that was built in the link's slot. It has at most PPI_SLOT_SIZE bytes. */
    void (*send_slot)(struct ppi_link *link, size_t size);

    /* ---- Transfers ---- */

    /* `rights` is a mask of PP_READ and PP_WRITE, and `size` is not 0. Sets `error` on failure. */
    pp_status (*register_memory)(struct ppi_rail *rail, void *data, size_t size, unsigned rights,
                                 struct ppi_registration *registration, struct ppi_error *error);
    void (*deregister_memory)(struct ppi_rail *rail, struct ppi_registration *registration);
    /* Registers a buffer for `hold->use`, or finds a cached registration, and fills in the rest of
     * `hold`. Returns false if the rail cannot or need not. A landing's key may outlive the hold,
     * so only closing a link stops a peer's write. */
    bool (*hold_buffer)(struct ppi_rail *rail, void *data, size_t size, struct ppi_hold *hold);
    void (*drop_buffer)(struct ppi_rail *rail, struct ppi_hold *hold);
    /* Ends the cached registrations of memory that has been freed or unpinned. */
    void (*sweep_buffers)(struct ppi_rail *rail);
    /* Writes to registered memory. A write with no `operation` is injected: it has a tag and from 0
     * to `inject_size` bytes, and is never PPI_POSTED. Any other write is never PPI_COPIED. */
    enum ppi_outcome (*write)(struct ppi_link *link, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation);
    /* Reads from any address of the peer's, whether it is registered or not. */
    enum ppi_outcome (*read)(struct ppi_link *link, const struct ppi_transfer *transfer,
                             struct ppi_operation *operation);
    /* Whether it is faster at present for the peer to write all of a large transfer than for us to
     * read half of it. */
    bool (*prefers_write)(const struct ppi_link *link);
    /* Tells the link how long a fetch took, once all its bytes have arrived. */
    void (*note_fetch)(struct ppi_link *link, const struct ppi_fetch_time *fetch, uint64_t now);
    /* Reads from registered memory. */
    enum ppi_outcome (*read_registered)(struct ppi_link *link, const struct ppi_transfer *transfer,
                                        struct ppi_operation *operation);

    /* ---- Progress ---- */

    /* Returns how many events it stored. If it stored any, `release` follows. Between the two calls
     * the core may send and connect, but it closes no link. */
    int (*poll)(struct ppi_rail *rail, struct ppi_event *events, int most);
    /* The core has finished with the frames of the last poll. */
    void (*release)(struct ppi_rail *rail);
    /* Prepares for sleep, like fi_trywait. Returns true if there is nothing to poll for, and `fd`
     * will become readable once there is. */
    bool (*arm)(struct ppi_rail *rail);
    /* Frees the rail. The core has closed its links, and every operation has been reported. */
    void (*destroy)(struct ppi_rail *rail);
};

/* Further operations of a rail whose peers are on this host, and access our memory with their own
 * processors. */
struct ppi_local_memory_ops {
    /* Lets the peer map a file, which must be the same file on every call. Returns false on
     * failure. */
    bool (*share)(struct ppi_link *link, int fd);
    /* Maps a part of the file that the peer has shared, or returns NULL. The part stays mapped
     * until `unmap`, or until the link is closed. The handle stays valid until `unmap` in either
     * case. */
    void *(*map)(struct ppi_link *link, uint64_t offset, size_t size, void **handle);
    void (*unmap)(void *handle);

    /* `enter` and `leave` go around each access to the peer's memory. `enter` returns false if the
     * link is closed, or if the peer has fenced more than `fences` times. `target` is the region's
     * address in the peer. */
    bool (*enter)(struct ppi_link *link, uint32_t fences, uint64_t target);
    void (*leave)(struct ppi_link *link);
    /* Between `enter` and `leave`: copies to or from any address of the peer's, before it returns.
     * Returns false if the system forbids that. */
    bool (*copy)(struct ppi_link *link, const struct ppi_transfer *transfer, bool is_write);

    /* Keeps the peer out of our memory until the peer has learnt of this fence. The peer may be in
     * the middle of an access. Given the mark that `fence` returns, `has_left` tells whether that
     * access is over or is outside the buffer. */
    uint32_t (*fence)(struct ppi_link *link);
    bool (*has_left)(struct ppi_link *link, uint32_t mark, const void *data, size_t size);

    /* Whether the peer of a closed link is still in the middle of a copy to or from this buffer. */
    bool (*is_copying)(struct ppi_rail *rail, const void *data, size_t size);
    /* Blocks until the peer of every closed link has finished its copy, or has died. */
    void (*await_copies)(struct ppi_rail *rail);
};

/* A rail is one provider on one device, for one lane. A provider's own rail struct begins with this
 * one. */
struct ppi_rail {
    const struct ppi_rail_ops *ops;
    const char *provider;
    const struct ppi_device *device; /* NULL if the rail has no device. */
    int fd; /* What to sleep on, or -1 if only this lane can give the rail work. */

    /* The rail links to connected peers, and to no rank. Such peers are trusted less, so none of
     * them may be able to guess a key that another was given. */
    bool is_service;
    /* What the other ranks pass to `connect` to reach this rail. */
    const void *address;
    size_t address_size;

    /* The most bytes of an eager payload, or of a burst, that one frame carries. */
    size_t piece_size;
    struct ppi_rail_caps caps;
    uint64_t rendezvous_threshold;
    uint64_t min_stripe, max_stripe;
    unsigned links_per_pair; /* How many links this rank wants between two paired devices. */

    unsigned tag_bits;  /* With `caps.write`: how wide a write's tag may be, either 32 or 64. */
    size_t inject_size; /* With `caps.rma_put`: the most bytes that an injected write carries. */
    /* With `caps.rma_put`: bit N is set if the local side of an access needs a hold for the
     * ppi_buffer_use N, because the rail has no way to copy instead. */
    unsigned uses_needing_holds;
    /* With `caps.acks_early`: one byte that peers may read, to flush their writes. */
    struct ppi_registration flush_target;
    /* NULL unless the peers share this host's memory. */
    const struct ppi_local_memory_ops *local_memory;
    /* When `next_change` must be called even if `fd` is not readable, or 0. `arm` may change
     * this. */
    uint64_t deadline;
    /* Rises whenever the rail has ended all its holds and registrations, and with them its links.
     * The core still drops or deregisters each of those. */
    uint32_t revocations;

    /* The next members are the core's, and start as zeros. */
    bool carries_frames;
    /* `fd` was not readable in the last sleep, so the next `next_change` may be skipped. */
    bool was_silent;
    _Atomic uint64_t frame_bytes, rma_bytes;
    uint32_t empty_polls;

    _Atomic uint64_t registrations; /* The provider counts these, with `caps.holds_buffers`. */
};
