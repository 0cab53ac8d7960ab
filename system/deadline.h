/* Deadlines, in nanoseconds on the monotonic clock, and waiting for descriptors until a deadline.
 */
#pragma once

#include <poll.h>

#include "base/bytes.h"
#include "base/interrupt.h"
#include "system/clock.h"

uint64_t ppi_deadline_in(uint64_t nanoseconds);
/* Makes this thread's waits interruptible, until a call with all zeros. After an interrupt, every
 * deadline counts as passed. */
void ppi_deadlines_heed(struct ppi_interrupt interrupt);
bool ppi_thread_is_interrupted(void);
/* When a wait for that deadline must wake. An interrupt wakes nobody, so it has to be polled for.
 */
uint64_t ppi_wake_time(uint64_t deadline);
/* Returns 0 once the deadline has passed. */
uint64_t ppi_time_until(uint64_t deadline);

/* A signal ends the wait early with no event set, so callers loop on their own condition. Returns
 * whether a descriptor is ready. */
bool ppi_poll_until(struct pollfd *fds, size_t count, uint64_t deadline);
/* Whether `fd` has one of the events, or an error, right now. */
bool ppi_is_ready(int fd, short events);
