/* The simulated provider's own types. */
#ifndef SIM_LINK_H
#define SIM_LINK_H

#include "base/list.h"
#include "tests/sim/heap.h"
#include "tests/sim/network.h"

/* A reply answers a write with no tag, or a read of exposed memory. */
enum packet_kind { FRAME, WRITE, READ, READ_EXPOSED, REPLY };

/* Waits at its sender, where it still refers to the sender's memory, then travels as a copy. */
struct packet {
    struct ppi_list node;
    enum packet_kind kind;
    uint64_t time, serial;
    struct ppi_transfer transfer;
    pp_chunk back; /* The last bytes of the transfer, if they lie elsewhere. */
    struct ppi_operation *operation;
    uint8_t *copy;
    bool is_at_host;
};

/* One end of a link. */
struct sim_link {
    struct ppi_list node;
    struct ppi_link link;
    struct sim_link *other; /* NULL once that end is closed. */
    struct ppi_hello hello;
    int far_rank, far_index;
    uint64_t packets_left;
    uint64_t lag; /* Added to the trip of whatever leaves here. */
    struct ppi_list leaving, arriving;
    struct ppi_list unanswered; /* Packets that have left, and wait for a reply. */
    bool is_cut;
    bool is_known; /* To the core. */
    /* When each is to be reported, or PPI_NEVER. */
    uint64_t requested_at, up_at, down_at;
    enum ppi_change_kind ending;
};

struct sim_rail {
    struct ppi_rail rail;
    struct network *network;
    int rank, lane, index;
    struct ppi_list links, exposures;
    struct ppi_list failed, delivered; /* Packets. */
    struct ppi_list landed; /* Writes whose tags are still to be reported, even after a close. */
    uint64_t last_key, packets_posted, bytes_posted;
    bool had_no_room;
    uint32_t next_sequence[SIM_MOST_RANKS]; /* The furthest sent here from each rank. */
    uint64_t last_serial[SIM_MOST_RANKS];
};

static inline struct sim_rail *sim_rail_of(const struct ppi_rail *rail)
{
    return (struct sim_rail *)rail;
}

static inline struct sim_link *sim_link_of(const struct ppi_link *link)
{
    return PPI_OWNER(link, struct sim_link, link);
}

uint64_t sim_later(const struct network *network);
/* Whether a packet is on its way to this end, and no silence holds it up. */
bool sim_can_receive(const struct sim_link *link);
void sim_cut(struct sim_link *link);
void sim_free_packets(struct ppi_list *packets);

/* traffic.c */
enum ppi_outcome sim_send(struct ppi_link *link, const void *frame, size_t size,
                          struct ppi_operation *operation);
enum ppi_outcome sim_post_parts(struct ppi_link *link, const void *front, size_t front_size,
                                const void *back, size_t back_size,
                                struct ppi_operation *operation);
enum ppi_outcome sim_write(struct ppi_link *link, const struct ppi_transfer *transfer,
                           struct ppi_operation *operation);
enum ppi_outcome sim_read(struct ppi_link *link, const struct ppi_transfer *transfer,
                          struct ppi_operation *operation);
enum ppi_outcome sim_read_exposed(struct ppi_link *link, const struct ppi_transfer *transfer,
                                  struct ppi_operation *operation);
pp_status sim_expose(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                     struct ppi_registration *made, struct ppi_error *error);
void sim_conceal(struct ppi_rail *rail, struct ppi_registration *made);
int sim_poll(struct ppi_rail *base, struct ppi_event *events, int most);
void sim_release(struct ppi_rail *rail);

#endif
