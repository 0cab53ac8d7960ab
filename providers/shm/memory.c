/* Anonymous shared memory, which takes no room in /dev/shm and ends with its last user. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "providers/shm/shm.h"
#include "system/descriptors.h"

int ppi_shm_give_up(int fd)
{
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

int ppi_shm_create(size_t size)
{
    int fd;
    do
        fd = memfd_create("parcelport", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    while (fd < 0 && ppi_descriptors_raise(errno));
    /* Sealed, so that no peer can shrink it under our mapping. */
    if (fd >= 0 && (ftruncate(fd, (off_t)size) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0))
        return ppi_shm_give_up(fd);
    return fd;
}

void *ppi_shm_map(int fd, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return NULL;
    if ((size_t)status.st_size < size) {
        errno = EPROTO;
        return NULL;
    }
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    /* A child of fork has no business with our links. */
    madvise(mapping, size, MADV_DONTFORK);
    return mapping;
}
