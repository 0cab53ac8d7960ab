/* Makes and maps memfds. */
#include "system/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/descriptors.h"

int ppi_memfd_create(size_t size)
{
    if (!ppi_file_may_hold(size))
        return -1;
    int fd;
    do
        fd = memfd_create("parcelport", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    while (fd < 0 && ppi_descriptors_raise(errno));
    /* Sealed, so that no peer can shrink it under our mapping. */
    if (fd >= 0 && (ftruncate(fd, (off_t)size) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0))
        return ppi_discard(fd);
    return fd;
}

static size_t into_page(uint64_t place)
{
    return place % (uint64_t)sysconf(_SC_PAGESIZE);
}

void *ppi_memfd_map(int fd, uint64_t offset, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return NULL;
    if (offset > (uint64_t)status.st_size || size > (uint64_t)status.st_size - offset) {
        errno = EPROTO;
        return NULL;
    }
    size_t lead = into_page(offset);
    uint8_t *mapping =
        mmap(NULL, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)(offset - lead));
    if (mapping == MAP_FAILED)
        return NULL;
    /* A child of fork has no business with our peers. */
    madvise(mapping, lead + size, MADV_DONTFORK);
    return mapping + lead;
}

void ppi_memfd_unmap(void *data, size_t size)
{
    size_t lead = into_page((uintptr_t)data);
    munmap((uint8_t *)data - lead, lead + size);
}
