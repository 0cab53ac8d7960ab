/* Computes deadlines, and polls descriptors until one. */
#include "system/deadline.h"

uint64_t ppi_deadline_in(uint64_t nanoseconds)
{
    return ppi_clock_now() + nanoseconds;
}

uint64_t ppi_time_until(uint64_t deadline)
{
    uint64_t present = ppi_clock_now();
    return deadline > present ? deadline - present : 0;
}

bool ppi_poll_until(struct pollfd *fds, size_t count, uint64_t deadline)
{
    const struct timespec left = ppi_timespec(ppi_time_until(deadline));
    return ppoll(fds, count, deadline == PPI_NEVER ? NULL : &left, NULL) > 0;
}

bool ppi_is_ready(int fd, short events)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, 0) > 0;
}
