/* The meeting: every rank calls the root once, and is told its place in the tree. */
#ifndef PPI_BOOTSTRAP_EXCHANGE_H
#define PPI_BOOTSTRAP_EXCHANGE_H

#include "bootstrap/tree/tree.h"

struct ppi_root {
    const char *hosts; /* Of the root. */
    const char *who;   /* The root, for errors. */
    struct ppi_credentials credentials;
    bool root_may_be_late;
    uint64_t deadline;
};

/* `listener` is the root's, which this takes over, and -1 on every other rank. */
pp_status ppi_exchange_contacts(struct ppi_tree *tree, const struct ppi_root *meeting,
                                int listener);

/* Its two sides. Each returns with this rank's lifelines attached and its listener open, and gives
 * its listing. */

/* For the root, which is nearly always rank 0. Takes over `listener`, and closes it before any
 * rank can finish: so a rank that is early for the next start is never taken for a duplicate. */
pp_status ppi_exchange_as_root(struct ppi_tree *tree, const struct ppi_root *meeting, int listener,
                               struct ppi_boot_contact *listing);
pp_status ppi_exchange_as_non_root(struct ppi_tree *tree, const struct ppi_root *meeting,
                                   struct ppi_boot_contact *listing);

/* Names the ranks that are not present: "rank 3", or "ranks 1-4, 9". */
struct ppi_ranks_text {
    char text[256];
};

struct ppi_ranks_text ppi_missing_ranks_text(const bool *present, int size);

#endif
