/* Random bytes that are fit for secrets and names, and their form as text. */
#ifndef PPI_RANDOM_H
#define PPI_RANDOM_H

#include <parcelport.h>

/* At most 256 bytes. */
pp_status ppi_random(void *bytes, size_t size);

/* Writes 2 * size digits and a NUL. */
void ppi_hex(const void *bytes, size_t size, char *text);

#endif
