/* The simulated provider: links in memory that delay, refuse and lose what they carry. */
#ifndef SIM_NETWORK_H
#define SIM_NETWORK_H

#include "core/interfaces/provider.h"

#ifdef SIM_AT_SCALE
enum { SIM_MOST_RANKS = 10000, SIM_LANES = 1, SIM_RAILS = 3 };
#else
enum { SIM_MOST_RANKS = 16, SIM_LANES = 2, SIM_RAILS = 3 };
#endif
enum { SIM_ENTRY_ROOM = 512 };
/* The index of the shm rail, which follows the network rails. */
enum { SIM_SHM = SIM_RAILS };

struct network {
    uint64_t latency, most_delay; /* Of a trip: the part that is fixed, and what may be added. */
    unsigned cuts;                /* For each thousand packets. */
    unsigned no_rooms;            /* For each thousand posts. */
    bool can_read;
    unsigned tag_bits;
    int rail_counts[SIM_MOST_RANKS]; /* 0 is 2. */
    uint8_t links;                   /* Of each pair. 0 is 1. */
    uint8_t most_nics;               /* For one buffer. 0 is no limit. */
    unsigned islands;                /* A mask of the rails that lead nowhere. */
    /* Masks of each rank's rails on which nothing gets out, or in, and no error says so. What was
     * held up goes on once they are cleared, as it does on TCP. */
    unsigned mute[SIM_MOST_RANKS], deaf[SIM_MOST_RANKS];
    bool lacks_pulse;
    bool is_dead[SIM_MOST_RANKS];
    bool has_vanished[SIM_MOST_RANKS]; /* Its host went with it, so nothing answers for it. */

    bool is_local[SIM_MOST_RANKS]; /* The ranks that share a host, and so have an shm rail. */
    size_t ring_size;
    unsigned denials; /* Of each thousand cross-memory copies, how many the system denies. */
    unsigned stops;   /* Of each thousand copies, in how many the rank is stopped for a while. */
    void (*on_stop)(int rank); /* May be NULL. */

    struct sim_rail *rails[SIM_MOST_RANKS][SIM_LANES][SIM_SHM + 1];
    uint8_t entries[SIM_MOST_RANKS * SIM_ENTRY_ROOM]; /* The directory, which all ranks share. */
    uint64_t frames_lost, frames_repeated, late_writes;
    uint64_t packets, frames_overtaken; /* By a later packet, on another link. */
};

/* Chooses its faults and its rails from the seed. */
void network_shape_at_random(struct network *network, int ranks);

struct ppi_rail *network_open_rail(struct network *network, int rank, int lane, int index);
/* When the rail next has something to do, or PPI_NEVER. */
uint64_t network_next_time(const struct ppi_rail *rail);

/* Cuts each link of that lane and rail, so that all which is on its way is lost. */
void network_cut_rail(struct network *network, int rank, int lane, int index);
/* Nothing leaves that rank or reaches it any more. */
void network_kill(struct network *network, int rank);

#endif
