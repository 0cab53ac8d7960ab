/* Each rank's memory: how much the core holds, and which of its allocations fail. */
#ifndef SIM_HEAP_H
#define SIM_HEAP_H

#include <stdbool.h>
#include <stddef.h>

struct account {
    size_t bytes, peak;
    unsigned fails_in;   /* Counts allocations down, and the last fails. 0 is never. */
    unsigned fails_next; /* For each thousand failures, how many are soon followed by another. */
    unsigned failures;
};

/* What is allocated from now on is charged to it, or to nobody for NULL. Each fiber has its own,
 * and starts with that of whoever spawned it. Returns the one before. */
struct account *heap_charge(struct account *account);
struct account *heap_account(void);

/* For a simulated provider's call that would allocate: whether it fails. */
bool heap_refuses(void);

/* Zeros for the simulator itself, which are charged to nobody and never fail. */
void *sim_allocate(size_t size);

#endif
