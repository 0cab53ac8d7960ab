/* A compressed array of equally large records, one for each rank. Only the bytes that differ
 * between records are stored for each. Names, prefixes and padding are nearly the same throughout a
 * job, so little is left. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The struct starts as zeros. */
struct ppi_packed {
    uint32_t *places; /* The offsets that differ, in rising order. NULL until ppi_pack. */
    size_t place_count;
    uint8_t *common; /* The first record. */
    uint8_t *own;    /* `place_count` bytes for each record. */
};

/* Requires at least one record, of at least one byte. Returns false if memory has run out. */
bool ppi_pack(struct ppi_packed *packed, const void *records, size_t count, size_t size);
/* Copies `size` bytes of one record, from `offset` on. */
void ppi_unpack(const struct ppi_packed *packed, size_t index, size_t offset, size_t size,
                void *to);
void ppi_packed_free(struct ppi_packed *packed);
