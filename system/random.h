/* Random bytes that are fit for secrets. */
#ifndef PPI_RANDOM_H
#define PPI_RANDOM_H

#include <parcelport.h>

/* At most 256 bytes. */
pp_status ppi_random(void *bytes, size_t size);

#endif
