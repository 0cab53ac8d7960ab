/* Reads the clocks, and polls. */
#include "bootstrap/deadline.h"

#include <assert.h>

uint64_t ppi_deadline_in(uint64_t nanoseconds)
{
    return ppi_clock_now() + nanoseconds;
}

uint64_t ppi_time_until(uint64_t deadline)
{
    uint64_t present = ppi_clock_now();
    return deadline > present ? deadline - present : 0;
}

struct timespec ppi_wall_clock_at(uint64_t deadline)
{
    return ppi_timespec(ppi_clock_read(CLOCK_REALTIME) + ppi_time_until(deadline));
}

void ppi_poll_all_until(struct pollfd *fds, size_t count, uint64_t deadline)
{
    const struct timespec left = ppi_timespec(ppi_time_until(deadline));
    ppoll(fds, count, deadline == PPI_NEVER ? NULL : &left, NULL);
}

void ppi_poll_until(struct pollfd *fds, size_t count, uint64_t deadline)
{
    /* The kernel refuses more entries than the limit on open files, even unused ones. */
    struct pollfd used[PPI_POLL_MAX];
    size_t used_count = 0;
    assert(count <= PPI_POLL_MAX);
    for (size_t i = 0; i < count; i++)
        if (fds[i].fd >= 0)
            used[used_count++] = (struct pollfd){.fd = fds[i].fd, .events = fds[i].events};

    ppi_poll_all_until(used, used_count, deadline);
    for (size_t i = 0, next = 0; i < count; i++)
        fds[i].revents = (short)(fds[i].fd >= 0 ? used[next++].revents : 0);
}
