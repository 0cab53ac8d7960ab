/* A simulated job for the failure detector. Each rank runs the real code of bootstrap/membership/,
 * on a simulated clock and a simulated TCP network. A seed determines everything that happens. */
#pragma once

#include "base/bytes.h"
#include "base/units.h"
#include "bootstrap/membership/detector.h"

/* The detector finds every host of its own side of a partition only if there are at most nine. */
enum { MAX_RANKS = 100, MAX_HOSTS = 8 };

struct rank {
    int number, host;
    /* A finished rank has passed the shutdown barrier, and its process has exited. */
    enum { ALIVE, CRASHED, FINISHED } life;
    uint64_t stopped_until; /* As by SIGSTOP. The rank's kernel still answers. */
    uint64_t wake_at;
    struct ppi_detector *detector;
    struct ppi_lost_ranks *lost_ranks;
    struct ppi_lifeline lifelines[PPI_MAX_LIFELINES];
};

struct world {
    uint64_t seed, random_state;
    uint64_t now;
    int size, host_count;
    uint64_t peer_timeout, max_latency;
    struct rank ranks[MAX_RANKS];
    struct ppi_contact_table contacts;
    /* The time from which one host can reach another. PPI_NEVER during an outage. */
    uint64_t reachable_from[MAX_HOSTS][MAX_HOSTS];
    /* Called when the detector of `rank` reports the loss of `lost` to the lanes. */
    void (*on_loss)(const struct rank *rank, int lost);
};

extern struct world world;

#define EACH_RANK(each) \
    for (struct rank * (each) = world.ranks; (each) < world.ranks + world.size; (each)++)

/* Returns a number below `limit`. */
uint64_t random_below(uint64_t limit);

/* Prints the seed and the message, and exits. */
_Noreturn void world_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Prints a line if SIM_TRACE is set in the environment. */
void world_trace(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Builds a job of a random size and layout, as it is just after the address exchange. */
void world_begin(uint64_t seed);
void world_run_for(uint64_t duration);
void world_end(void);

/* Makes the rank's monitor thread run at `time`, or sooner. */
void rank_wake(struct rank *rank, uint64_t time);
void rank_crash(struct rank *rank);
