/* An allgather over the tree, which sends one message each way on each lifeline. */
#pragma once

#include "base/units.h"
#include "bootstrap/tree/tree.h"

/* A rank that depends on another rank's wait waits this much longer than that rank. It then gets
 * the error of the rank that knows who is missing, instead of a timeout of its own. */
#define PPI_EXCHANGE_GRACE (3 * PPI_SECOND)

/* The caller holds the tree's lock, and tells the other ranks of a failure. */
pp_status ppi_tree_allgather(struct ppi_tree *tree, const void *mine, void *everyones, size_t size,
                             uint64_t deadline);

/* Every wait of the exchange goes through this function. It is ppi_tree_poll, but also obeys an
 * abort, and fails if pprun reports that a rank has failed. */
pp_status ppi_exchange_wait(struct ppi_tree *tree, struct ppi_listener *other, uint64_t deadline);
