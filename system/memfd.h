/* Anonymous shared memory, which takes no room in /dev/shm and ends with its last user. */
#ifndef PPI_MEMFD_H
#define PPI_MEMFD_H

#include <stddef.h>
#include <stdint.h>

/* A descriptor, or -1 with errno set. */
int ppi_memfd_create(size_t size);

/* Maps a part of a peer's file, for this process alone. NULL with errno set if it fails. */
void *ppi_memfd_map(int fd, uint64_t offset, size_t size);
void ppi_memfd_unmap(void *data, size_t size);

#endif
