/* The types that the files of the shm provider share.
 *
 * A link is two rings in a memfd, and a unix socket. The socket passes the memfd, wakes a sleeping
 * peer, and shows when the peer has died. Nothing has a name in the file system, so a crash leaves
 * nothing behind. */
#pragma once

#include <sys/types.h>

#include "base/list.h"
#include "base/table.h"
#include "providers/common/descriptor.h"
#include "providers/common/ring.h"
#include "system/memfd.h"
#include "system/net/listener.h"
#include "system/random.h"

enum { PPI_SHM_PAGE = 4096, PPI_SHM_BITS = 64, PPI_SHM_PIECE = 15 * PPI_KIB };
enum { PPI_SHM_LEAST_RING = 64 * PPI_KIB, PPI_SHM_MOST_RING = 512 * PPI_KIB };

enum ppi_shm_entry_kind {
    PPI_SHM_FRAME = PPI_RING_SKIP + 1,
    PPI_SHM_BULK,   /* A struct ppi_shm_bulk, then part of a write that goes through the ring. */
    PPI_SHM_LANDED, /* The tag of a write whose bytes are all in place. */
};

struct ppi_shm_bulk {
    uint64_t key, address;
};
static_assert(sizeof(struct ppi_shm_bulk) == 16, "wire format");

/* Each rail has one doorbell, in a page that all its peers map. With it, the rail need not poll the
 * rings of idle links. */
struct ppi_shm_doorbell {
    /* Has a bit set for each group of idle links that a peer has written to. */
    _Atomic uint64_t pending_bits;
    _Atomic uint32_t is_asleep;
};

/* What one end of a link shows the other in shared memory. The flags seldom change, so reading them
 * is cheap. */
struct ppi_shm_end {
    _Alignas(2 * PPI_CACHE_LINE) _Atomic uint64_t consumed;
    /* This end does not poll the link, so a writer must ring the doorbell. */
    _Alignas(2 * PPI_CACHE_LINE) _Atomic uint32_t is_idle;
    _Atomic uint32_t awaits_room; /* This end sleeps until its outgoing ring has room. */
    _Atomic uint32_t is_closed;
    /* How many times this end has fenced the peer out of its memory. */
    _Atomic uint32_t fences;
    _Atomic uint32_t wants_ring; /* The peer should write rendezvous data through the ring. */
    /* The peer must not write into this end's memory. valgrind would not see the write, and would
     * call the bytes uninitialised. And a connected peer that is stopped just before a write could
     * never be cut off. */
    _Atomic uint32_t refuses_writes;
    /* A wake-up from this end may carry its memfd of pp_alloc memory. */
    _Atomic uint32_t shares_file;
    /* Incremented when this end enters the peer's memory and again when it leaves, so the value is
     * odd during an access, as in a seqlock. */
    _Alignas(2 * PPI_CACHE_LINE) _Atomic uint32_t access_sequence;
    /* An address in the peer's buffer that this end last accessed, or 0 if the peer need not
     * wait. */
    _Atomic uint64_t target;
};
static_assert(2 * sizeof(struct ppi_shm_end) <= PPI_SHM_PAGE, "the ends share the first page");

enum ppi_shm_state {
    PPI_SHM_CONNECTING, /* We have sent our greeting, and await the answer. */
    PPI_SHM_REQUESTED,  /* The core has yet to accept the link. */
    PPI_SHM_ANSWERED,   /* We have sent the rings, and await the connector's doorbell. */
    PPI_SHM_UP,
    PPI_SHM_DOWN,
};

struct ppi_shm_link {
    struct ppi_link link;
    struct ppi_ring writer, reader;
    struct ppi_shm_end *ours, *theirs;
    /* On the rail's `active` list, or on the `idle` list of `our_bit`. */
    struct ppi_list poll_node;
    unsigned idle_polls;
    uint64_t written_at_poll; /* The writer's position when entries last arrived. */

    struct ppi_shm_doorbell *their_doorbell;
    uint32_t our_bit, their_bit;

    struct ppi_list busy_node; /* On the rail's `busy` list while `transfers` is not empty. */
    struct ppi_list transfers;
    bool transfer_awaits_room; /* The first transfer found the ring full. */
    /* On the rail's `full` list from when a write finds no room until `arm` finds some. */
    struct ppi_list full_node;
    /* Chooses how a rendezvous moves. Usually each end copies half by cross-memory attach. The
     * alternative is that the sender writes everything through the ring. */
    struct ppi_tuner fetch_tuner;
    uint64_t last_fetch_ended;
    uint64_t seen_alive; /* When the socket last showed that the peer had not died. */
    bool can_write;      /* Cross-memory attach has not failed for a write. */
    bool has_shared;     /* The peer has been sent our memfd of pp_alloc memory. */
    int their_file;      /* The peer's memfd of pp_alloc memory, or -1. */
    uint64_t their_file_size;
    struct ppi_table mappings;
    /* A mapping with no holder that is kept for reuse, or NULL. */
    struct ppi_shm_mapping *idle_mapping;
    uint32_t closing_mark; /* The peer's `access_sequence` when this end was closed. */

    struct ppi_list node, changed_node;
    enum ppi_shm_state state;
    bool is_up_unreported;
    int error; /* The errno that took the link down. */
    int socket;
    pid_t pid; /* 0 if the peer is not in our pid namespace. */
    struct ppi_link_auth auth;
    void *mapping;
    size_t mapping_size;
};

struct ppi_shm_rail {
    struct ppi_rail rail; /* Its fd is an epoll set of the listener and every link's socket. */
    struct ppi_shm_doorbell *doorbell;
    /* The links that are polled. The link that last had an entry comes last. */
    struct ppi_list active;
    /* Links that have transfers to run, and links whose outgoing ring was full. */
    struct ppi_list busy, full;
    struct ppi_list finished; /* Transfers that have ended and are not yet reported. */
    /* The link that a poll last took entries from, until the release. */
    struct ppi_shm_link *drained;
    bool is_armed;
    bool has_space_to_free; /* Some active link's ring has space to return to its writer. */
    bool was_short_of_memory;

    struct ppi_list idle[PPI_SHM_BITS];
    struct ppi_table registrations;
    struct ppi_list links, changed;
    struct ppi_list lingering; /* Closed links whose peer was in the middle of a copy. */
    struct ppi_random_words keys;
    uint32_t next_bit;
    int numa_node;

    uint8_t name[16]; /* The rail's address: a random name for its sockets. */
    struct ppi_listener listener;
    int presence_socket, doorbell_fd;
    uint64_t ring_size;
    struct ppi_rail_auth auth;
    const struct ppi_log *log;
    struct ppi_heap *heap;
    bool has_logged_failed_copy;
};

static inline struct ppi_shm_rail *ppi_shm_rail_of(const struct ppi_rail *rail)
{
    return (struct ppi_shm_rail *)rail;
}

static inline struct ppi_shm_link *ppi_shm_link_of(const struct ppi_link *link)
{
    return (struct ppi_shm_link *)link;
}

/* Separates a store from a later load. The peer stores and loads the same two variables in the
 * opposite order, as in Dekker's algorithm, so at least one side sees the other's store. */
static inline void ppi_shm_full_fence(void)
{
#ifdef __SANITIZE_THREAD__
    __sync_synchronize(); /* Equivalent, but ThreadSanitizer refuses the standard form. */
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* socket.c. On failure, each function returns -1 or false, with errno set. */
int ppi_shm_listen(const uint8_t name[16]);
/* A rail binds a presence socket, by which other ranks can test that the rail is on their host. */
int ppi_shm_bind_presence_socket(const uint8_t name[16]);
bool ppi_shm_is_present(const uint8_t name[16]);
int ppi_shm_connect_socket(const uint8_t name[16]);
pid_t ppi_shm_pid_of(int socket);
bool ppi_shm_has_hung_up(int socket, int timeout_ms);
bool ppi_shm_send_message(int socket, const void *message, size_t size, const int *fds,
                          size_t fd_count);
/* Makes the other end's next ppi_shm_receive_message fail with EREMOTEIO. */
void ppi_shm_send_no_files(int socket);
/* Fails unless the message has exactly this size and this many descriptors. */
bool ppi_shm_receive_message(int socket, void *message, size_t size, int *fds, size_t fd_count);
/* Receives one wake-up byte. If it carries the peer's memfd, stores that in `their_file`. */
bool ppi_shm_receive_wake_up(struct ppi_shm_link *link);

/* link.c */
pp_status ppi_shm_connect(struct ppi_rail *base, const void *address, const struct ppi_hello *hello,
                          const void *key, struct ppi_link **made, struct ppi_error *error);
/* The handler of the rail's listener. */
void ppi_shm_take_greeting(void *user, struct ppi_incoming *incoming,
                           const struct ppi_message *message);
void ppi_shm_accept(struct ppi_link *accepted);
void ppi_shm_close(struct ppi_link *closed);
bool ppi_shm_next_change(struct ppi_rail *base, struct ppi_change *change);
void ppi_shm_await_lingering(struct ppi_rail *base);
/* Takes the link down, with errno as the reason. */
void ppi_shm_go_down(struct ppi_shm_link *link);

/* traffic.c */
void ppi_shm_activate(struct ppi_shm_link *link);
bool ppi_shm_write_entry(struct ppi_shm_link *link, enum ppi_shm_entry_kind kind, const void *front,
                         size_t front_size, const void *back, size_t back_size);
enum ppi_outcome ppi_shm_send(struct ppi_link *link, const void *frame, size_t size,
                              struct ppi_operation *operation);
bool ppi_shm_send_parts(struct ppi_link *link, const void *front, size_t front_size,
                        const void *back, size_t back_size);
void ppi_shm_send_slot(struct ppi_link *base, size_t size);
int ppi_shm_poll(struct ppi_rail *base, struct ppi_event *events, int most);
void ppi_shm_release(struct ppi_rail *base);
bool ppi_shm_arm(struct ppi_rail *base);

/* transfer.c */
pp_status ppi_shm_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                           struct ppi_registration *made, struct ppi_error *error);
void ppi_shm_deregister(struct ppi_rail *rail, struct ppi_registration *made);
enum ppi_outcome ppi_shm_write(struct ppi_link *link, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation);
enum ppi_outcome ppi_shm_read(struct ppi_link *link, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation);
bool ppi_shm_prefers_write(const struct ppi_link *link);
void ppi_shm_note_fetch(struct ppi_link *base, const struct ppi_fetch_time *fetch, uint64_t now);
/* Runs the copies of the busy links, and stores an event for each transfer that has ended. Returns
 * how many events it stored. */
int ppi_shm_run_transfers(struct ppi_shm_rail *rail, struct ppi_event *events, int most);
/* Copies a PPI_SHM_BULK entry to its target. Returns false if that is not in a registration. */
bool ppi_shm_take_bulk(struct ppi_shm_rail *rail, const struct ppi_ring_entry *entry);

/* mappings.c */
void *ppi_shm_map(struct ppi_link *base, uint64_t offset, size_t size, void **handle);
void ppi_shm_unmap(void *handle);
/* Unmaps everything when a link closes. The handles stay valid for ppi_shm_unmap. */
void ppi_shm_unmap_all(struct ppi_shm_link *link);

/* local_memory.c */
extern const struct ppi_local_memory_ops ppi_shm_local_memory_ops;
/* Enters the peer's memory, copies by cross-memory attach, and leaves. On return, `left` is the
 * part that could not be copied. */
bool ppi_shm_copy_directly(struct ppi_shm_link *link, struct ppi_transfer *left, bool is_write);
/* Keeps the peer from entering our memory again. The peer may be in the middle of an access. */
void ppi_shm_revoke_access(struct ppi_shm_link *link);
/* After ppi_shm_revoke_access: whether the peer has ended its last access, or has died. Waits up to
 * `timeout_ms` for the peer's socket to close. */
bool ppi_shm_peer_has_left(const struct ppi_shm_link *link, int timeout_ms);
