/* Memory, descriptors, signals and time, as every part of pprun needs them. */
#ifndef PPRUN_SYSTEM_H
#define PPRUN_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "system/clock.h"

/* Sets what pp_last_error returns, and yields false. */
#define fail(...) (ppi_set_error(__VA_ARGS__), false)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* For what pprun cannot work without. Exiting is safe anywhere: it ends the job. */
_Noreturn void die(const char *what);

/* These die when memory runs out. */
void *allocate(size_t count, size_t size);
void *reallocate(void *array, size_t count, size_t size);
char *text_copy(const char *text, size_t length);
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* At most 32 random bytes, in hexadecimal. */
char *random_text(size_t size);

/* Both ends close on exec. */
bool open_pipe(int *read_end, int *write_end);
void set_nonblocking(int fd);
/* Accepts -1, and leaves it. */
void close_fd(int *fd);

/* Blocks these signals, a list that ends with 0, and returns a descriptor to read them from. */
int signals_open(const int *signals);
/* 0 when none is pending. For SIGCHLD, the sender is the child. */
int signals_next(int fd, pid_t *sender);
/* Before an exec: no signal blocked, and none ignored. */
void signals_reset(void);
/* "signal 11 (SIGSEGV, Segmentation fault)". */
char *signal_text(int signal);

/* Where this program is, which is also where it is looked for on other hosts. */
const char *own_path(void);

#endif
