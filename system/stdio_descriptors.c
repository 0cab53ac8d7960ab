/* Puts placeholders on closed standard descriptors. */
#include "system/stdio_descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

enum { STDIO_COUNT = 3 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned reservations;
static bool has_placeholder[STDIO_COUNT];

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child of fork may open a port of its own, so it must not inherit a lock that is held. */
static void hook_fork(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

void ppi_stdio_reserve(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int saved_errno = errno;
    pthread_once(&once, hook_fork);
    take_lock();
    reservations++;
    for (int closed = 0; closed < STDIO_COUNT; closed++) {
        /* The kernel gives out the lowest free number. */
        const int fd = fcntl(closed, F_GETFD) < 0 ? open("/", O_PATH | O_CLOEXEC) : -1;
        if (fd >= STDIO_COUNT)
            close(fd);
        else if (fd >= 0)
            has_placeholder[fd] = true;
    }
    drop_lock();
    errno = saved_errno;
}

void ppi_stdio_release(void)
{
    const int saved_errno = errno;
    take_lock();
    reservations--;
    for (int fd = 0; fd < STDIO_COUNT && reservations == 0; fd++) {
        /* The program may have replaced the placeholder with a file of its own. */
        if (has_placeholder[fd] && fcntl(fd, F_GETFL) == O_PATH)
            close(fd);
        has_placeholder[fd] = false;
    }
    drop_lock();
    errno = saved_errno;
}
