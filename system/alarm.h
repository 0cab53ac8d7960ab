/* Descriptors that turn readable at a deadline, or when another thread writes to them. */
#pragma once

#include <stdint.h>

/* Each returns a non-blocking, close-on-exec descriptor, or -1 with errno set. An eventfd is also
 * the cheapest way to reserve an entry in the table of descriptors. */
int ppi_eventfd(void);
int ppi_timerfd(void);

/* Arms the timer, and clears an earlier expiry. PPI_NEVER disarms it. */
void ppi_timerfd_set(int fd, uint64_t deadline);
