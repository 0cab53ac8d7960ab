/* Each rank's memory: how much the core holds, and which of its allocations fail. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct account {
    size_t bytes, peak;
    unsigned fails_in;   /* The number of allocations until one fails. 0 means never. */
    unsigned fails_next; /* How many failures in a thousand are soon followed by another. */
    unsigned failures;
};

/* Charges later allocations to the account, or to nobody if it is NULL. Each fiber has its own
 * current account, and inherits it from the fiber that spawned it. Returns the previous account. */
struct account *heap_charge(struct account *account);
struct account *heap_account(void);

/* Whether an allocation inside a simulated provider fails. */
bool heap_refuses(void);

/* Allocates zeroed memory for the simulator itself. It is charged to nobody, and never fails. */
void *sim_allocate(size_t size);
