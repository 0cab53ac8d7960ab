/* Starts the library's own threads. */
#pragma once

#include <pthread.h>

/* The thread begins with every signal blocked, so that the program's own threads get the signals. A
 * long name is truncated. Returns 0 or an errno. */
int ppi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Call this on a thread that touches the program's memory or runs its code. A fault on such a
 * thread must reach the program's signal handler, as it would on any other thread. */
void ppi_thread_allow_faults(void);

/* Call this on a thread that works briefly on a core that the program keeps busy. From Linux 6.12
 * on, the thread then runs as soon as it wakes, and not only after the program's time slice. */
void ppi_thread_ask_for_short_slices(void);
