/* What the core asks of a provider.
 *
 * A provider never calls the core: it reports when it is polled. One thread at a time uses a rail,
 * and no operation blocks, except `destroy` and `await_lingering`. */
#ifndef PPI_PROVIDER_H
#define PPI_PROVIDER_H

#include <parcelport.h>

#include "core/interfaces/wire.h"

struct ppi_device;
struct ppi_route;
struct ppi_operation;

/* Which ranks a provider can reach. */
enum ppi_reach { PPI_REACHES_NETWORK, PPI_REACHES_HOST, PPI_REACHES_SELF };

/* A slot is the place of a link's next frame, in the very cache line that the peer polls. */
enum { PPI_SLOT_SIZE = 56 };

/* A provider's own link begins with this. */
struct ppi_link {
    struct ppi_rail *rail;
    struct ppi_route *route; /* The core's. */
    bool is_up;              /* Set by `connect` alone, for a link that needs no handshake. */
    bool can_read;           /* May turn false, along with a failed read. */
    const char *destination; /* For errors, such as "10.0.0.2 port 4711". */
    void *slot; /* NULL, or where the next frame may be built for `send_slot`. Aligned to 8. */
};

/* Memory that the ranks of the job may read or write. */
struct ppi_registration {
    uint64_t address, key; /* For the peer. */
    void *handle;
};

/* One write or read. */
struct ppi_transfer {
    void *local;
    uint64_t size;
    uint64_t address, key;
    /* Of a write: the target is given it once the last byte is in place. If it is 0 the target is
     * told nothing, and the write is not reported as done before the bytes are in place. */
    uint64_t tag;
};

/* The fetch of a parcel's head or chunks, for a link that chooses its way by timing them. */
struct ppi_fetch_time {
    uint64_t began, bytes;
    bool prefers_write; /* As the link said when it began. */
};

enum ppi_outcome {
    PPI_COPIED,  /* Done with already; no event follows. */
    PPI_POSTED,  /* One event follows, even if the link breaks or is closed. */
    PPI_NO_ROOM, /* Nothing happened. The rail's descriptor wakes a sleeper once there is room. */
};

enum ppi_event_kind {
    PPI_EVENT_FRAME,  /* Aligned to 8 bytes, and valid until `release`. */
    PPI_EVENT_LANDED, /* A peer's write is in place. */
    PPI_EVENT_DONE,   /* A posted operation no longer needs its memory. */
    PPI_EVENT_FAILED, /* The same, but it may not have taken effect. */
};

struct ppi_event {
    enum ppi_event_kind kind;
    uint32_t size; /* Of a frame. */
    union {
        const void *frame;
        uint64_t tag;
        struct ppi_operation *operation;
    };
};

enum ppi_change_kind {
    PPI_LINK_REQUESTED, /* By a rank that proved the job's token. Accept the link or close it. */
    PPI_LINK_UP,
    PPI_LINK_DOWN,     /* It broke, or could not be made. Close it. pp_last_error says why. */
    PPI_LINK_DECLINED, /* The same, because the peer turned it down. */
    PPI_LINK_GONE,     /* The same, and there is no hope of another. */
};

struct ppi_change {
    enum ppi_change_kind kind;
    struct ppi_link *link;
    struct ppi_hello hello; /* Of a request. */
};

/* What the peer's host has acknowledged of a link's bytes. It does so however busy the rank is. */
enum ppi_link_status {
    PPI_STATUS_UNKNOWN,
    PPI_ALL_ACKED,     /* All, and no operation is posted. */
    PPI_RECEIVER_FULL, /* All that has left. The rest waits for the rank. */
    PPI_SOME_UNACKED,  /* Not all that has left. */
};

struct ppi_rail_ops {
    /* Whether that rank, at that address, can be reached at all. Safe from any thread. */
    bool (*reaches)(const struct ppi_rail *rail, int rank, const void *address);
    /* PP_ERR_PEER_LOST if there is no hope. After any other failure the core tries again. */
    pp_status (*connect)(struct ppi_rail *rail, const void *address, const struct ppi_hello *hello,
                         struct ppi_link **link);
    /* Of a link that `connect` is making: whether the peer's host has answered, so that only the
     * rank itself is awaited. May be slow. NULL if silence soon ends the attempt anyway. */
    bool (*host_has_answered)(const struct ppi_link *link);
    /* Of a link that is up. Unless it is unknown, stores a count that changes as long as bytes get
     * through, however slowly. May cost system calls. May be NULL. */
    enum ppi_link_status (*link_status)(struct ppi_link *link, uint64_t *moved);
    void (*accept)(struct ppi_link *link);
    /* On return, no change is reported for this link, and nothing on it touches memory any more,
     * except a neighbour that `lingers_in` reports. */
    void (*close)(struct ppi_link *link);
    /* Called now and then, not on every poll. False if nothing has changed. */
    bool (*next_change)(struct ppi_rail *rail, struct ppi_change *change);

    /* A link delivers frames whole and in order, until it breaks. With no `operation`, the frame
     * is a bare header, and is never posted. */
    enum ppi_outcome (*send)(struct ppi_link *link, const void *frame, size_t size,
                             struct ppi_operation *operation);
    /* Only on a lossless rail. Copies one frame from two parts; false if there is no room. */
    bool (*send_parts)(struct ppi_link *link, const void *front, size_t front_size,
                       const void *back, size_t back_size);
    /* `send` for a frame in two parts. Never PPI_COPIED. NULL where it would save no copy. */
    enum ppi_outcome (*post_parts)(struct ppi_link *link, const void *front, size_t front_size,
                                   const void *back, size_t back_size,
                                   struct ppi_operation *operation);
    /* Only on a lossless rail whose links have slots. The frame has at most PPI_SLOT_SIZE bytes. */
    void (*send_slot)(struct ppi_link *link, size_t size);

    /* `rights` are PP_READ and PP_WRITE. The size is not 0. */
    pp_status (*register_memory)(struct ppi_rail *rail, void *data, size_t size, unsigned rights,
                                 struct ppi_registration *registration);
    void (*deregister_memory)(struct ppi_rail *rail, struct ppi_registration *registration);
    /* Never PPI_COPIED, but for a write with no `operation`: that has a tag and at most
     * `inject_size` bytes, perhaps none, and is never posted. `write` and the two above are NULL if
     * every link can always read. */
    enum ppi_outcome (*write)(struct ppi_link *link, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation);
    /* From any address, exposed or not. NULL if no link can do that. */
    enum ppi_outcome (*read)(struct ppi_link *link, const struct ppi_transfer *transfer,
                             struct ppi_operation *operation);
    /* Where a link can do both: whether the peer's writing all of a large transfer is faster at
     * present than our reading half of it. May be NULL. */
    bool (*prefers_write)(const struct ppi_link *link);
    /* Follows each fetch that has landed. May be NULL. */
    void (*note_fetch)(struct ppi_link *link, const struct ppi_fetch_time *fetch, uint64_t now);
    /* Only on a rail with `tag_bits`. Where it is NULL, a get has the owner write. */
    enum ppi_outcome (*read_registered)(struct ppi_link *link, const struct ppi_transfer *transfer,
                                        struct ppi_operation *operation);

    /* Returns how many events it stored. If any, `release` follows; in between, the core may send
     * and connect, but closes no link. */
    int (*poll)(struct ppi_rail *rail, struct ppi_event *events, int most);
    void (*release)(struct ppi_rail *rail);
    /* True if there is nothing to poll for, and `fd` will turn readable once there is. */
    bool (*arm)(struct ppi_rail *rail);
    /* Its links are closed, and its operations reported. */
    void (*destroy)(struct ppi_rail *rail);
};

/* What a rail adds whose peers are on this host. Their processors touch our memory themselves. */
struct ppi_local_memory_ops {
    /* Lets the peer map a file, which is the same one every time. False if it cannot. */
    bool (*share)(struct ppi_link *link, int fd);
    /* A part of the file that the peer has shared, or NULL. It is mapped until `unmap`, or until
     * the link is closed. The handle is valid until `unmap` in either case. */
    void *(*map)(struct ppi_link *link, uint64_t offset, size_t size, void **handle);
    void (*unmap)(void *handle);

    /* These two go around each use of the peer's memory. `enter` is false if the link is closed, or
     * if the peer has barred it more often than this. `target` is the peer's address of the region.
     */
    bool (*enter)(struct ppi_link *link, uint32_t bars, uint64_t target);
    void (*leave)(struct ppi_link *link);
    /* In between, copies at once to or from any address of the peer's. False if it is not allowed.
     */
    bool (*copy)(struct ppi_link *link, const struct ppi_transfer *transfer, bool is_write);

    /* Keeps the peer out until it knows of this. It may be inside already: `has_left` tells, from
     * the mark that this returns, whether it is out of one buffer. */
    uint32_t (*fence)(struct ppi_link *link);
    bool (*has_left)(struct ppi_link *link, uint32_t mark, const void *data, size_t size);

    /* Whether the peer of a closed link is still in the middle of a copy to or from this buffer. */
    bool (*is_copying)(struct ppi_rail *rail, const void *data, size_t size);
    /* Blocks until the peer of every closed link has finished its copy, or has died. */
    void (*await_copies)(struct ppi_rail *rail);
};

/* One provider on one device, for one lane. A provider's own rail begins with this. */
struct ppi_rail {
    const struct ppi_rail_ops *ops;
    const char *provider;
    const struct ppi_device *device; /* NULL if it has none. Set by the assembly. */
    int fd;                          /* -1 if only this lane can give it work. */

    const void *address;
    size_t address_size;

    size_t piece_size; /* The most of a pushed head that one frame carries, and of a burst. */
    /* Its links break only when the peer ends, so nothing sent on them is kept for replay. */
    bool is_lossless;
    uint64_t rendezvous_threshold;
    uint64_t min_stripe, max_stripe;

    /* How wide a tag may be, on a rail where puts and gets go by RMA: there a link reports its tags
     * in order, and can be closed alone. Elsewhere it is 0, and every write has a tag of 32 bits.
     */
    unsigned tag_bits;
    size_t inject_size;
    const struct ppi_local_memory_ops *local_memory; /* Or NULL. */
    /* When `next_change` must be called even if `fd` stays silent, or 0. `arm` may change it. */
    uint64_t deadline;

    /* The core's. They start out as zeros. */
    bool carries_frames;
    bool was_silent; /* In the last sleep, so the next look at the links may pass it by. */
    _Atomic uint64_t frame_bytes, rma_bytes;
    uint32_t empty_polls;
};

#endif
