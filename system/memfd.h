/* Anonymous shared memory, which takes no room in /dev/shm and ends with its last user. */
#ifndef PPI_MEMFD_H
#define PPI_MEMFD_H

#include <stddef.h>
#include <stdint.h>

/* A descriptor, or -1 with errno set. */
int ppi_memfd_create(size_t size);

/* 0 with errno set if it fails. */
uint64_t ppi_memfd_size(int fd);

/* Both map a peer's file for this process alone, and are NULL with errno set if they fail. The
 * first maps the start of the file, which must be that long. */
void *ppi_memfd_map(int fd, size_t size);
/* The offset is on a page. What lies past the end of the file must not be touched. */
void *ppi_memfd_map_part(int fd, uint64_t offset, size_t size);

#endif
