/* Makes and maps memfds. */
#include "system/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/descriptors.h"
#include "system/stdio_descriptors.h"

int ppi_memfd_create(size_t size)
{
    if (!ppi_file_may_hold(size))
        return -1;
    int fd;
    do
        fd = PPI_ABOVE_STDIO(memfd_create("parcelport", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    while (fd < 0 && ppi_descriptors_raise(errno));
    /* The seal keeps a peer from shrinking the file under this process's mapping. */
    if (fd >= 0 && (ftruncate(fd, (off_t)size) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0))
        return ppi_discard(fd);
    return fd;
}

uint64_t ppi_memfd_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
}

void *ppi_memfd_map_part(int fd, uint64_t offset, size_t size)
{
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (mapping == MAP_FAILED)
        return NULL;
    /* A child of fork must not share memory with the peers. */
    madvise(mapping, size, MADV_DONTFORK);
    return mapping;
}

void *ppi_memfd_map(int fd, size_t size)
{
    errno = EPROTO;
    const int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && seals & F_SEAL_SHRINK && size <= ppi_memfd_size(fd)
               ? ppi_memfd_map_part(fd, 0, size)
               : NULL;
}
