/* Which of this process's variables was set last on the way down from its ancestors. */
#ifndef PPI_BOOTSTRAP_ANCESTORS_H
#define PPI_BOOTSTRAP_ANCESTORS_H

#include <stddef.h>

/* Returns an index into `names`. Where it cannot tell them apart, the lowest. */
size_t ppi_newest_variable(const char *const *names, size_t count);

#endif
