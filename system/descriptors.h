/* This process's descriptors, and its limits on files. A limit is raised when needed, and is named
 * in the error message when it cannot be raised. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Raises the soft limit, as far as the hard limit allows, so that `count` more descriptors fit.
 * Call it before a library such as libfabric opens descriptors. */
void ppi_descriptors_reserve(size_t count);
/* Reserves, and returns whether that many fit. */
bool ppi_descriptors_have_room(size_t count);

/* Call this after a system call has failed with `error`. It returns true if the soft limit was the
 * cause and has now been raised, so that the call can be repeated. It keeps errno. */
bool ppi_descriptors_raise(int error);

/* Whether the errno says that this process or host has run out of descriptors or memory. */
bool ppi_is_shortage(int error);

/* Returns the number that a new descriptor would get now, or 0 if that is unknown. `any` is any
 * open descriptor. */
int ppi_descriptors_next(int any);

/* Finds a descriptor that another library has opened: returns one that passes the test, or -1.
 * `hint` is what ppi_descriptors_next returned before the library's call. All descriptors are tried
 * only if none near the hint passes, as when other threads have opened or closed many. The test may
 * be given a number that is not open. */
int ppi_descriptors_find(bool (*passes)(int fd, const void *wanted), const void *wanted, int hint);

/* Call this before growing any file, even a memfd, because exceeding RLIMIT_FSIZE raises SIGXFSZ,
 * which ends the process. If the size is too large, it returns false with errno set to EFBIG. */
bool ppi_file_may_hold(uint64_t size);

/* Closes a descriptor, unless it is negative. Leaves errno as it is, and returns -1. */
int ppi_discard(int fd);

/* Has an epoll set watch `fd` for input, and report `tag`. Returns false with errno set. */
bool ppi_epoll_add(int set, int fd, void *tag);

struct ppi_errno_text {
    char text[160];
};

/* Like strerror, but it says what to do where that is known, as for a limit on files. */
struct ppi_errno_text ppi_errno_text(int error);
