/* Lists ranks in an error message. */
#pragma once

#include <stdbool.h>

#include "base/line.h"

/* Names the ranks that are not present, as in "rank 3" or "ranks 1-4, 9". */
struct ppi_line ppi_missing_ranks_text(const bool *present, int size);
