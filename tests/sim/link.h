/* The types and functions that the files of the simulated rails share. */
#pragma once

#include "base/list.h"
#include "tests/sim/heap.h"
#include "tests/sim/shm.h"

/* The key of each rail's `flush_target`. No registration gets this key. */
#define SIM_FLUSH_KEY UINT64_MAX

/* A REPLY completes a read of registered memory. It also completes an untagged write, unless the
 * rail acknowledges early: then the write is done as it leaves. */
enum packet_kind { FRAME, WRITE, READ, READ_REGISTERED, REPLY };

/* A packet first waits at its sender, where it still points to the sender's memory. It then travels
 * as a copy. */
struct packet {
    struct ppi_list node;
    enum packet_kind kind;
    uint64_t time, serial;
    struct ppi_transfer transfer;
    pp_chunk back; /* The end of the transfer, if it lies in a second buffer. */
    struct ppi_operation *operation;
    uint8_t *copy;
    bool is_at_host;
    uint32_t source; /* Of a write that has landed: its link's. */
};

/* What an end of an shm link adds. Its `arriving` is the ring that it reads, and its `leaving`
 * holds the posted reads and writes. */
struct shm_end {
    bool is_up;
    size_t ring_bytes; /* The unread bytes in the ring that this end writes. */
    bool is_full, write_awaits_room;
    bool wants_ring; /* The peer should write through the ring, instead of copying directly. */
    uint64_t slot[PPI_SLOT_SIZE / sizeof(uint64_t)];

    bool may_copy; /* The system allows cross-memory attach. */
    int their_file;
    struct ppi_list mappings;
    struct access *access; /* NULL unless this end is inside the peer's memory. */
    uint32_t accesses_begun, fences;
};

/* One end of a link. */
struct sim_link {
    struct ppi_list node;
    struct ppi_link link;
    struct sim_link *other; /* NULL once the other end is closed. */
    struct ppi_hello hello;
    int far_rank, far_index;
    uint64_t packets_left;
    uint64_t lag; /* An extra delay for every packet that this end sends. */
    struct ppi_list leaving, arriving;
    struct ppi_list unanswered; /* Packets that have left, and wait for a reply. */
    bool is_cut;
    bool is_known; /* The core has been given this link. */
    /* When each change is to be reported, or PPI_NEVER. */
    uint64_t requested_at, up_at, down_at;
    enum ppi_change_kind ending;
    struct shm_end shm;
};

struct sim_rail {
    struct ppi_rail rail;
    struct network *network;
    int rank, lane, index;
    uint8_t key; /* On a service rail: the first byte of the key that a caller must have. */
    struct ppi_list links, registrations;
    struct ppi_list accesses; /* On an shm rail: the peers that are inside this rank's memory. */
    struct ppi_list failed, delivered; /* Lists of packets. */
    struct ppi_list landed; /* Writes whose tags are still to be reported, even after a close. */
    uint64_t last_key, packets_posted, bytes_posted;
    bool had_no_room;
    /* For each source rank, the sequence number after the highest received. */
    uint32_t next_sequence[SIM_MAX_RANKS];
    uint64_t last_serial[SIM_MAX_RANKS];
};

static inline struct sim_rail *sim_rail_of(const struct ppi_rail *rail)
{
    return (struct sim_rail *)rail;
}

static inline struct sim_link *sim_link_of(const struct ppi_link *link)
{
    return PPI_OWNER(link, struct sim_link, link);
}

static inline struct network *sim_network_of(const struct sim_link *link)
{
    return sim_rail_of(link->link.rail)->network;
}

/* ---- link.c ---- */

struct ppi_rail *sim_rail_create(struct network *network, int rank, int lane, int index,
                                 const struct ppi_rail *properties);
struct sim_link *sim_link_create(struct sim_rail *rail, const struct ppi_hello *hello);
/* Whether the time has come. If so, sets it to PPI_NEVER. */
bool sim_is_due(uint64_t *time);
void sim_close(struct ppi_link *closed);
bool sim_arm(struct ppi_rail *base);
void sim_destroy(struct ppi_rail *base);
/* The time after a random delay. */
uint64_t sim_later(const struct network *network);
/* Whether a packet is on its way to this end, and no outage blocks the packet. */
bool sim_can_receive(const struct sim_link *link);
void sim_cut(struct sim_link *link);
void sim_free_packets(struct ppi_list *packets);

/* ---- traffic.c ---- */

enum ppi_outcome sim_send(struct ppi_link *link, const void *frame, size_t size,
                          struct ppi_operation *operation);
enum ppi_outcome sim_post_parts(struct ppi_link *link, const void *front, size_t front_size,
                                const void *back, size_t back_size,
                                struct ppi_operation *operation);
enum ppi_outcome sim_write(struct ppi_link *link, const struct ppi_transfer *transfer,
                           struct ppi_operation *operation);
enum ppi_outcome sim_read(struct ppi_link *link, const struct ppi_transfer *transfer,
                          struct ppi_operation *operation);
enum ppi_outcome sim_read_registered(struct ppi_link *link, const struct ppi_transfer *transfer,
                                     struct ppi_operation *operation);
pp_status sim_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                       struct ppi_registration *made, struct ppi_error *error);
void sim_deregister(struct ppi_rail *rail, struct ppi_registration *made);
int sim_poll(struct ppi_rail *base, struct ppi_event *events, int most);
void sim_release(struct ppi_rail *rail);
/* Gives the packet its own copy of its bytes. */
void sim_take_copy(struct packet *packet);
/* Returns the memory that a transfer names. Fails the run unless it is registered with `right`. */
uint8_t *sim_registered_memory(const struct sim_rail *rail, const struct ppi_transfer *transfer,
                               unsigned right);
/* Reports the operations that have failed, and returns how many events it stored. */
int sim_report_failures(struct sim_rail *rail, struct ppi_event *events, int most);

/* ---- shm.c and shm_memory.c ---- */

extern uint64_t shm_counts[SHM_EVENTS];
extern const struct ppi_local_memory_ops shm_local_memory_ops;
uint64_t shm_next_time(const struct sim_rail *rail);
/* Cuts the links of a rank that is lost. If its process keeps running, no link reports its end. */
void shm_kill(struct sim_rail *rail, bool keeps_running);
/* Both copy a whole rendezvous stripe by cross-memory attach, and return false on failure. */
bool shm_write_directly(struct sim_link *link, const struct ppi_transfer *transfer);
bool shm_read_directly(struct sim_link *link, const struct ppi_transfer *transfer);
/* Prepares to close this end: unmaps the peer's memory, and notes an access that is under way. */
void shm_revoke_access(struct sim_link *link);
