/* Lists ranks in an error message. */
#ifndef PPI_BOOTSTRAP_RANK_LIST_H
#define PPI_BOOTSTRAP_RANK_LIST_H

#include <stdbool.h>

struct ppi_ranks_text {
    char text[256];
};

/* Names the ranks that are not present, as in "rank 3" or "ranks 1-4, 9". */
struct ppi_ranks_text ppi_missing_ranks_text(const bool *present, int size);

#endif
