/* The shm provider's own types.
 *
 * A link is two rings in a memfd, and a unix socket that carried the memfd, wakes a sleeper and
 * tells of the peer's death. Nothing has a name in the file system, so nothing is left behind. */
#ifndef PPI_SHM_H
#define PPI_SHM_H

#include <sys/types.h>

#include "base/list.h"
#include "base/table.h"
#include "providers/common/descriptor.h"
#include "providers/common/ring.h"
#include "system/memfd.h"

enum { PPI_SHM_PAGE = 4096, PPI_SHM_BITS = 64, PPI_SHM_PIECE = 15 * PPI_KIB };
enum { PPI_SHM_LEAST_RING = 64 * PPI_KIB, PPI_SHM_MOST_RING = 512 * PPI_KIB };

enum ppi_shm_entry_kind {
    PPI_SHM_FRAME = PPI_RING_SKIP + 1,
    PPI_SHM_BULK,   /* A struct ppi_shm_bulk, then bytes of a write that cannot go directly. */
    PPI_SHM_LANDED, /* The tag of a write that is whole. */
};

struct ppi_shm_bulk {
    uint64_t key, address;
};
static_assert(sizeof(struct ppi_shm_bulk) == 16, "wire format");

/* A page for each rail, which all its peers map. It spares the rail from polling idle rings. */
struct ppi_shm_doorbell {
    _Atomic uint64_t pending_bits; /* A bit for each group of cold links that was written to. */
    _Atomic uint32_t is_asleep;
};

/* What one end of a link shows the other. The flags seldom change, so reading them is cheap. */
struct ppi_shm_end {
    _Alignas(2 * PPI_CACHE_LINE) _Atomic uint64_t consumed;
    _Alignas(2 * PPI_CACHE_LINE) _Atomic uint32_t is_idle; /* Not polling: ring the bell. */
    _Atomic uint32_t awaits_room;                          /* Asleep until its ring has room. */
    _Atomic uint32_t is_closed;
    _Atomic uint32_t fences;
    _Atomic uint32_t wants_ring; /* For what the other end writes of a rendezvous. */
    /* Rises on entering the other's memory and on leaving it, so it is odd in between. */
    _Alignas(2 * PPI_CACHE_LINE) _Atomic uint32_t access_sequence;
    _Atomic uint64_t target; /* An address in the buffer that it last entered, or 0 for none. */
};
static_assert(2 * sizeof(struct ppi_shm_end) <= PPI_SHM_PAGE, "the ends share the first page");

enum ppi_shm_state {
    PPI_SHM_CALLING,   /* We sent a request. */
    PPI_SHM_UNKNOWN,   /* Someone connected, and has not said who it is. */
    PPI_SHM_REQUESTED, /* The core has to decide. */
    PPI_SHM_ANSWERED,  /* We sent the rings, and wait for the caller's bell. */
    PPI_SHM_UP,
    PPI_SHM_DOWN,
};

struct ppi_shm_link {
    struct ppi_link link;
    struct ppi_ring writer, reader;
    struct ppi_shm_end *ours, *theirs;
    struct ppi_list poll_node; /* On the rail's hot list, or the cold one of its bit. */
    unsigned idle_polls;
    uint64_t written_at_poll; /* The writer's position when entries last came. */

    struct ppi_shm_doorbell *their_doorbell;
    uint32_t our_bit, their_bit;

    struct ppi_list busy_node; /* While it has transfers. */
    struct ppi_list transfers;
    bool transfer_awaits_room; /* The first of them found the ring full. */
    struct ppi_list
        full_node; /* From when a write found no room, until a sleeper was told of some. */
    struct ppi_tuner fetches; /* Half copied by each end, or their rival: all through the ring. */
    uint64_t last_fetch_ended;
    bool can_write;  /* Directly. */
    bool has_shared; /* Our file of pp_alloc memory. */
    int their_file;  /* Or -1. */
    uint64_t their_file_size;
    struct ppi_table mappings;
    struct ppi_shm_mapping *idle_mapping; /* It has no holder. Or NULL. */
    uint32_t closing_mark;                /* Their `crossings` when this end was closed. */

    struct ppi_list node, changed_node;
    enum ppi_shm_state state;
    bool is_up_unreported;
    int error; /* Why it is down. */
    int socket;
    uint64_t deadline; /* For a caller to prove itself. */
    pid_t pid;         /* 0 if the peer is not in our pid namespace. */
    struct ppi_hello hello;
    void *mapping;
    size_t mapping_size;
};

struct ppi_shm_rail {
    struct ppi_rail rail; /* Its fd is an epoll set of the listener and every link's socket. */
    struct ppi_shm_doorbell *doorbell;
    struct ppi_list active; /* The link that last had an entry comes last. */
    struct ppi_list busy, full;
    struct ppi_list finished;     /* Transfers to report. */
    struct ppi_shm_link *drained; /* The last one, from a poll until its release. */
    bool is_armed;
    bool has_space_to_free; /* In the ring of some hot link. */
    bool was_short_of_memory;

    struct ppi_list idle[PPI_SHM_BITS];
    struct ppi_list links, changed, registrations;
    struct ppi_list lingering; /* Closed links whose peer was in the middle of a copy. */
    uint64_t last_key;
    uint32_t next_bit;
    int numa_node;

    uint8_t name[16]; /* Random. */
    int listener, presence_socket, doorbell_fd;
    int spare_fd; /* Given up for a moment, to tell a caller that there is none for it. */
    uint64_t ring_size;
    struct ppi_token token;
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

/* Each use has one side store and then load, and the other do the same the other way round. With
 * this between, at least one of them sees the other's store. */
static inline void ppi_shm_full_fence(void)
{
#ifdef __SANITIZE_THREAD__
    __sync_synchronize(); /* The same, but ThreadSanitizer refuses the standard form. */
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* socket.c. Each returns -1 or false with errno set when it fails. */
int ppi_shm_listen(const uint8_t name[16]);
/* A sign shows whoever can see it that the rail of this name is on their host. */
int ppi_shm_bind_presence_socket(const uint8_t name[16]);
bool ppi_shm_is_present(const uint8_t name[16]);
int ppi_shm_connect_socket(const uint8_t name[16]);
int ppi_shm_accept_socket(int listener);
pid_t ppi_shm_pid_of(int socket);
bool ppi_shm_has_hung_up(int socket, int timeout_ms);
bool ppi_shm_send_message(int socket, const void *message, size_t size, const int *fds,
                          size_t fd_count);
/* Makes the other end's next ppi_shm_receive_message fail with EREMOTEIO. */
void ppi_shm_send_no_files(int socket);
/* Only a message of exactly this size with this many descriptors is taken. */
bool ppi_shm_receive_message(int socket, void *message, size_t size, int *fds, size_t fd_count);
/* Takes one byte, and stores the descriptor that it carries, if any. */
bool ppi_shm_receive_wake_up(int socket, int *fd);

/* link.c */
pp_status ppi_shm_connect(struct ppi_rail *base, const void *address, const struct ppi_hello *hello,
                          struct ppi_link **made);
void ppi_shm_accept(struct ppi_link *accepted);
void ppi_shm_close(struct ppi_link *closed);
bool ppi_shm_next_change(struct ppi_rail *base, struct ppi_change *change);
void ppi_shm_await_lingering(struct ppi_rail *base);
/* With errno as the reason. */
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
                           struct ppi_registration *made);
void ppi_shm_deregister(struct ppi_rail *rail, struct ppi_registration *made);
enum ppi_outcome ppi_shm_write(struct ppi_link *link, const struct ppi_transfer *transfer,
                               struct ppi_operation *operation);
enum ppi_outcome ppi_shm_read(struct ppi_link *link, const struct ppi_transfer *transfer,
                              struct ppi_operation *operation);
bool ppi_shm_prefers_write(const struct ppi_link *link);
void ppi_shm_note_fetch(struct ppi_link *base, const struct ppi_fetch_time *fetch, uint64_t now);
/* Copies for the busy links, and reports the transfers that have ended. */
int ppi_shm_run_transfers(struct ppi_shm_rail *rail, struct ppi_event *events, int most);
/* False if the entry is outside what was exposed. */
bool ppi_shm_take_bulk(struct ppi_shm_rail *rail, const struct ppi_ring_entry *entry);

/* mappings.c */
void *ppi_shm_map(struct ppi_link *base, uint64_t offset, size_t size, void **handle);
void ppi_shm_unmap(void *handle);
/* For a link that closes. The handles stay valid for ppi_shm_unmap. */
void ppi_shm_unmap_all(struct ppi_shm_link *link);

/* neighbour.c */
extern const struct ppi_local_memory_ops ppi_shm_local_memory_ops;
/* Enters, copies by cross-memory attach and leaves. `left` becomes what could not be copied. */
bool ppi_shm_copy_directly(struct ppi_shm_link *link, struct ppi_transfer *left, bool is_write);
/* Keeps the peer from entering our memory again. It may be inside already. */
void ppi_shm_revoke_access(struct ppi_shm_link *link);
/* After that: whether it has left for good. It waits for so long, if the peer does not hang up. */
bool ppi_shm_peer_has_left(const struct ppi_shm_link *link, int timeout_ms);

#endif
