/* Records of one size, one for each rank, of which only the bytes that differ are kept for each.
 * Names, prefixes and padding are nearly the same throughout a job, so little is left. */
#ifndef PPI_PACKED_H
#define PPI_PACKED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as zeros. */
struct ppi_packed {
    uint32_t *places; /* Of the bytes that differ, in rising order. NULL until it is filled. */
    size_t place_count;
    uint8_t *common; /* The first record. */
    uint8_t *own;    /* `place_count` bytes for each record. */
};

/* There is at least one record, of at least one byte. False if memory has run out. */
bool ppi_pack(struct ppi_packed *packed, const void *records, size_t count, size_t size);
/* Copies `size` bytes of one record, from `offset` on. */
void ppi_unpack(const struct ppi_packed *packed, size_t index, size_t offset, size_t size,
                void *to);
void ppi_packed_free(struct ppi_packed *packed);

#endif
