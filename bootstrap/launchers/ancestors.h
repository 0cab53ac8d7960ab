/* Finds out which of several environment variables the nearest ancestor process has set. */
#ifndef PPI_BOOTSTRAP_ANCESTORS_H
#define PPI_BOOTSTRAP_ANCESTORS_H

#include <stddef.h>

/* Returns an index into `names`. If that cannot be decided, returns the lowest candidate. */
size_t ppi_newest_variable(const char *const *names, size_t count);

#endif
