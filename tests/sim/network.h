/* The simulated network: links in memory that delay, refuse and lose packets. */
#pragma once

#include "core/interfaces/provider.h"

#ifdef SIM_AT_SCALE
enum { SIM_MAX_RANKS = 10000, SIM_LANES = 1, SIM_RAILS = 3 };
#else
enum { SIM_MAX_RANKS = 16, SIM_LANES = 2, SIM_RAILS = 3 };
#endif
enum { SIM_ENTRY_ROOM = 512 };
/* The index of the shm rail, which follows the network rails. */
enum { SIM_SHM = SIM_RAILS };

struct network {
    /* A packet's delay: the fixed part, and the most that is added at random. */
    uint64_t latency, max_delay;
    unsigned cuts;     /* How many packets in a thousand break their link. */
    unsigned no_rooms; /* How many posts in a thousand return PPI_NO_ROOM. */
    bool can_read;
    unsigned tag_bits;
    int rail_counts[SIM_MAX_RANKS]; /* 0 means 2. */
    uint8_t links;                  /* The links for each pair of NICs. 0 means 1. */
    uint8_t most_nics;              /* The most NICs that one buffer uses. 0 means no limit. */
    unsigned dead_rails;            /* A mask of the rails that reach no other rank. */
    /* Silent outages: masks of each rank's rails on which nothing gets out, or in, with no error.
     * As on TCP, the blocked packets go on once the mask is cleared. */
    unsigned blocked_out[SIM_MAX_RANKS], blocked_in[SIM_MAX_RANKS];
    bool lacks_link_status;
    bool is_dead[SIM_MAX_RANKS];
    bool has_vanished[SIM_MAX_RANKS]; /* The rank is lost, but its links report no error. */
    bool is_apart[SIM_MAX_RANKS];     /* The rank's side of a partition, which nothing crosses. */

    bool is_local[SIM_MAX_RANKS]; /* The ranks that share a host, and so have an shm rail. */
    size_t ring_size;
    unsigned denials; /* Of each thousand cross-memory copies, how many the system denies. */
    unsigned stops;   /* Of each thousand copies, in how many the rank is stopped for a while. */
    /* Asked during a copy. If it returns true, the rank is about to be killed. May be NULL. */
    bool (*dies_in_copy)(int rank);

    struct sim_rail *rails[SIM_MAX_RANKS][SIM_LANES][SIM_SHM + 1];
    /* The address table, which all ranks share. */
    uint8_t entries[SIM_MAX_RANKS * SIM_ENTRY_ROOM];
    uint64_t frames_lost, frames_retransmitted, late_writes;
    uint64_t packets, frames_overtaken; /* A later packet on another link overtakes a frame. */
};

/* Chooses the faults, the rails and the ranks that share a host, from the seed. */
void network_shape_at_random(struct network *network, int ranks);

struct ppi_rail *network_open_rail(struct network *network, int rank, int lane, int index);
/* When the rail next has something to do, or PPI_NEVER. */
uint64_t network_next_time(const struct ppi_rail *rail);

/* Cuts each link of one rail, and loses all packets in flight on those links. */
void network_cut_rail(struct network *network, int rank, int lane, int index);
/* From now on, nothing leaves the rank or reaches it. */
void network_kill(struct network *network, int rank);
/* From now on, nothing passes between the ranks in the mask and the others, with no error. The
 * ranks that share a host must be on one side. */
void network_split(struct network *network, unsigned apart);
