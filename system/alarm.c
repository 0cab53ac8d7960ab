/* Creates eventfds and timerfds, and raises the limit on open files if that is in the way. */
#include "system/alarm.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "base/bytes.h"
#include "system/clock.h"
#include "system/descriptors.h"
#include "system/stdio_descriptors.h"

int ppi_eventfd(void)
{
    int fd;
    do
        fd = PPI_ABOVE_STDIO(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    while (fd < 0 && ppi_descriptors_raise(errno));
    return fd;
}

int ppi_timerfd(void)
{
    int fd;
    do
        fd = PPI_ABOVE_STDIO(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    while (fd < 0 && ppi_descriptors_raise(errno));
    return fd;
}

void ppi_timerfd_set(int fd, uint64_t deadline)
{
    /* A time of 0 would disarm the timer, so a deadline of 0 becomes 1. */
    const struct itimerspec when = {
        .it_value = ppi_timespec(deadline == PPI_NEVER ? 0 : ppi_max(deadline, 1))};
    timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL);
}
