/* Plans an all-to-all, and finds the members that disagree on a chunk's size. */
#pragma once

#include "core/collectives/records.h"

/* The next two functions return false if memory has run out. */
bool ppi_alltoall_plan(struct ppi_collective *operation, const pp_chunk *out, const pp_chunk *in);
/* The checksum tells that two members disagree. To find them, each member tells each other member
 * the size that it would send. */
bool ppi_alltoall_plan_comparison(struct ppi_collective *operation);
/* Follows the last message of that comparison. */
void ppi_alltoall_compare_sizes(struct ppi_collective *operation);

/* Checks a message for an operation that skips recursive doubling so far. The message may show a
 * mismatch, or that recursive doubling is needed after all. */
void ppi_alltoall_check(struct ppi_collective *operation,
                        const struct ppi_collective_message *message);
