/* Raises the soft limit on open files, and finds descriptors that other libraries have opened. The
 * limit is raised in steps, because a high limit breaks programs that use select. */
#include "system/descriptors.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

enum { STEP = 256, MOST_TRIED = 1 << 20, NEAR = 32 };

static bool raise_to(struct rlimit limit, rlim_t wanted)
{
    if (wanted > limit.rlim_max)
        wanted = limit.rlim_max;
    if (wanted <= limit.rlim_cur)
        return false;
    limit.rlim_cur = wanted;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

/* Returns `unknown` if /proc/self/fd cannot be read, as when there is no descriptor left. */
static rlim_t count_open(rlim_t unknown)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return unknown;
    rlim_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* The kernel gives out the lowest free number, so the highest numbers are usually free. Checking
 * them is cheaper than counting all open descriptors. */
static bool are_highest_free(rlim_t limit, size_t count)
{
    if (count > limit || limit > INT_MAX)
        return false;
    for (rlim_t fd = limit - count; fd < limit; fd++)
        if (fcntl((int)fd, F_GETFD) >= 0)
            return false;
    return true;
}

void ppi_descriptors_reserve(size_t count)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max ||
        are_highest_free(limit.rlim_cur, count))
        return;
    /* The extra step saves the next call from counting again. */
    raise_to(limit, count_open(limit.rlim_cur) + count + (count < STEP ? STEP : 0));
}

bool ppi_descriptors_have_room(size_t count)
{
    ppi_descriptors_reserve(count);
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || are_highest_free(limit.rlim_cur, count) ||
           count_open(limit.rlim_cur) + count <= limit.rlim_cur;
}

/* The limit also bounds the descriptors that a user's processes have sent over unix sockets and
 * that nobody has received yet. Exceeding that bound gives ETOOMANYREFS. */
static bool is_the_limit(int error)
{
    return error == EMFILE || error == ETOOMANYREFS;
}

bool ppi_descriptors_raise(int error)
{
    int saved_errno = errno;
    struct rlimit limit;
    bool raised = is_the_limit(error) && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                  raise_to(limit, limit.rlim_cur + STEP);
    errno = saved_errno;
    return raised;
}

bool ppi_is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

/* This is the fallback when /proc is missing, or when no descriptor is left to read it with. */
static int try_every_number(bool (*passes)(int fd, const void *wanted), const void *wanted)
{
    const long limit = sysconf(_SC_OPEN_MAX);
    for (int fd = 0; fd < limit && fd < MOST_TRIED; fd++)
        if (passes(fd, wanted))
            return fd;
    return -1;
}

int ppi_descriptors_next(int any)
{
    const int fd = fcntl(any, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    close(fd);
    return fd;
}

int ppi_descriptors_find(bool (*passes)(int fd, const void *wanted), const void *wanted, int hint)
{
    for (int distance = 0; distance < NEAR; distance++) {
        if (passes(hint + distance, wanted))
            return hint + distance;
        if (distance < hint && passes(hint - 1 - distance, wanted))
            return hint - 1 - distance;
    }
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return try_every_number(passes, wanted);
    int found = -1;
    for (const struct dirent *entry; found < 0 && (entry = readdir(folder));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && passes(fd, wanted))
            found = fd;
    }
    closedir(folder);
    return found;
}

bool ppi_file_may_hold(uint64_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur && size <= INT64_MAX)
        return true;
    errno = EFBIG;
    return false;
}

int ppi_discard(int fd)
{
    int error = errno;
    if (fd >= 0)
        close(fd);
    errno = error;
    return -1;
}

bool ppi_epoll_add(int set, int fd, void *tag)
{
    return epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {tag}}) == 0;
}

struct ppi_errno_text ppi_errno_text(int error)
{
    struct ppi_errno_text out;
    struct rlimit limit;
    char buffer[sizeof out.text];
    if (is_the_limit(error) && getrlimit(RLIMIT_NOFILE, &limit) == 0)
        snprintf(out.text, sizeof out.text,
                 "too many open files: the hard limit (RLIMIT_NOFILE) is %ju; raise it with "
                 "`ulimit -Hn`, or in limits.conf",
                 (uintmax_t)limit.rlim_max);
    else if (error == EFBIG && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
             limit.rlim_cur != RLIM_INFINITY)
        snprintf(out.text, sizeof out.text,
                 "the limit on file size (RLIMIT_FSIZE) is %ju bytes, and holds for shared memory "
                 "too; raise it with `ulimit -f`",
                 (uintmax_t)limit.rlim_cur);
    else if (error == ENETDOWN)
        snprintf(out.text, sizeof out.text,
                 "the network is down; if that is the loopback interface, run `ip link set lo up`");
    else if (error == EDESTADDRREQ)
        snprintf(out.text, sizeof out.text,
                 "a link-local address needs its interface, as in [fe80::1%%eth0]");
    else
        snprintf(out.text, sizeof out.text, "%s", strerror_r(error, buffer, sizeof buffer));
    return out;
}
