/* Starts the library's own threads. */
#ifndef PPI_THREAD_H
#define PPI_THREAD_H

#include <pthread.h>

/* It begins with every signal blocked, so that the program's own threads get them. A long name is
 * cut short. Returns 0, or an errno. */
int ppi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* For a thread that touches the program's memory or runs its code: a fault there must reach the
 * program's signal handler, as it would on any other thread. */
void ppi_thread_allow_faults(void);

/* For a thread that works briefly, on a core that the program keeps busy. From Linux 6.12 on, it
 * then runs as soon as it wakes, and not once the program's time slice is over. */
void ppi_thread_ask_for_short_slices(void);

#endif
