/* Computes deadlines, and polls descriptors until one. */
#include "system/deadline.h"

#include "base/bytes.h"

uint64_t ppi_deadline_in(uint64_t nanoseconds)
{
    return ppi_clock_now() + nanoseconds;
}

#define INTERRUPT_CHECK_INTERVAL (20 * PPI_MILLISECOND)

static _Thread_local struct ppi_interrupt heeded;

void ppi_deadlines_heed(struct ppi_interrupt interrupt)
{
    heeded = interrupt;
}

bool ppi_thread_is_interrupted(void)
{
    return ppi_is_interrupted(heeded);
}

uint64_t ppi_wake_time(uint64_t deadline)
{
    return heeded.count ? ppi_min(deadline, ppi_deadline_in(INTERRUPT_CHECK_INTERVAL)) : deadline;
}

uint64_t ppi_time_until(uint64_t deadline)
{
    uint64_t present = ppi_clock_now();
    return deadline > present && !ppi_thread_is_interrupted() ? deadline - present : 0;
}

bool ppi_poll_until(struct pollfd *fds, size_t count, uint64_t deadline)
{
    deadline = ppi_wake_time(deadline);
    const struct timespec left = ppi_timespec(ppi_time_until(deadline));
    return ppoll(fds, count, deadline == PPI_NEVER ? NULL : &left, NULL) > 0;
}

bool ppi_is_ready(int fd, short events)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, 0) > 0;
}
