/* Anonymous shared memory, which takes no room in /dev/shm and is freed with its last user. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns a descriptor, or -1 with errno set. */
int ppi_memfd_create(size_t size);

/* Returns 0, with errno set, if it fails. */
uint64_t ppi_memfd_size(int fd);

/* Maps the first `size` bytes of the file, which must be at least that long. Children of fork do
 * not inherit the mapping. Returns NULL, with errno set, if it fails. */
void *ppi_memfd_map(int fd, size_t size);
/* Like ppi_memfd_map, from a page-aligned offset. It does not check the file's size, and the caller
 * must not touch anything past the end of the file. */
void *ppi_memfd_map_part(int fd, uint64_t offset, size_t size);
