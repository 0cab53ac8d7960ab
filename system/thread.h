/* Starts the library's own threads. */
#ifndef PPI_THREAD_H
#define PPI_THREAD_H

#include <pthread.h>

/* It begins with every signal blocked, so that the program's own threads get them. A long name is
 * cut short. Returns 0, or an errno. */
int ppi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
