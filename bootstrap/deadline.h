/* Deadlines, in nanoseconds on the monotonic clock, and waiting until one. */
#ifndef PPI_DEADLINE_H
#define PPI_DEADLINE_H

#include <poll.h>

#include "base/bytes.h"
#include "system/clock.h"

enum { PPI_POLL_MAX = 64 };

uint64_t ppi_deadline_in(uint64_t nanoseconds);
/* 0 once it has passed. */
uint64_t ppi_time_until(uint64_t deadline);

/* For the timed waits of threads. Those on the monotonic clock are unknown to ThreadSanitizer. */
struct timespec ppi_wall_clock_at(uint64_t deadline);

/* A signal ends it early with no event set, so callers loop on their own condition. */
void ppi_poll_until(struct pollfd *fds, size_t count, uint64_t deadline);
/* The same for any number, of which all are open. */
void ppi_poll_all_until(struct pollfd *fds, size_t count, uint64_t deadline);

#endif
