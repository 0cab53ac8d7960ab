/* Descriptors that turn readable at a deadline, or when another thread says so. */
#ifndef PPI_ALARM_H
#define PPI_ALARM_H

#include <stdint.h>

/* Both are non-blocking and close-on-exec. Each returns -1, with errno set, if it fails. An
 * eventfd is also the cheapest way to hold a place in the table of descriptors. */
int ppi_eventfd(void);
int ppi_timerfd(void);

/* Also forgets that it has fired. PPI_NEVER stops it. */
void ppi_timerfd_set(int fd, uint64_t deadline);

#endif
