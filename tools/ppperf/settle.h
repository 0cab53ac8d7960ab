/* Looks at a test's options together. */
#ifndef PPPERF_SETTLE_H
#define PPPERF_SETTLE_H

#include "options.h"

/* Refuses options that do not go together, and fills in those that were left out. */
bool settle(struct options *options);

/* Says which options are without effect, and what stands in for what. They must be settled. */
void print_notes(const struct options *options);

#endif
