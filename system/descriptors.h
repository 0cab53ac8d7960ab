/* This process's descriptors, and the limits on its files: raised as needed, and named when they
 * are in the way. */
#ifndef PPI_DESCRIPTORS_H
#define PPI_DESCRIPTORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Raises the soft limit, as far as the hard one allows, so that `count` more descriptors fit. For
 * code that opens them out of our sight, as libfabric does. */
void ppi_descriptors_reserve(size_t count);

/* After a call failed with `error`: true if that was the soft limit, which is now higher, so that
 * the call can be made again. Keeps errno. */
bool ppi_descriptors_raise(int error);

/* Whether the errno says that this process or host has run out of descriptors or memory. */
bool ppi_is_shortage(int error);

/* The number that a new descriptor would get now, or 0 if there is no telling. `any` is open. */
int ppi_descriptors_next(int any);

/* One of this process's descriptors that passes the test, or -1. For one that was opened out of our
 * sight. `hint` is what ppi_descriptors_next said before that: only if the descriptor is not near
 * it, as when other threads open and close many, are all tried. The test may be given a number that
 * is not open. */
int ppi_descriptors_find(bool (*passes)(int fd, const void *wanted), const void *wanted, int hint);

/* Ask before making any file longer, even a memfd: passing RLIMIT_FSIZE raises SIGXFSZ, which ends
 * the process. If not, errno is EFBIG. */
bool ppi_file_may_hold(uint64_t size);

/* Closes a descriptor without changing errno, and returns -1. */
int ppi_discard(int fd);

struct ppi_errno_text {
    char text[160];
};

/* Like strerror, but where a limit on files is the cause, it names that and how to raise it. */
struct ppi_errno_text ppi_errno_text(int error);

#endif
