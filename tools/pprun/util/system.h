/* Helpers for errors, memory, text and descriptors, which every part of pprun uses. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "system/clock.h"

/* Sets the message that pp_last_error returns, and yields false. */
#define fail(...) (ppi_set_error(__VA_ARGS__), false)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Prints "cannot WHAT" with errno, and exits. Any pprun process may exit at any point, because the
 * other processes then end the job. */
_Noreturn void die(const char *what);

/* These functions call die when memory runs out, so they never return NULL. */
void *allocate(size_t count, size_t size);
void *reallocate(void *array, size_t count, size_t size);
char *text_copy(const char *text, size_t length);
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *text_vformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

bool starts_with(const char *text, const char *prefix);
/* Returns `size` random bytes, at most 32, in hexadecimal. */
char *random_text(size_t size);
/* Parses a number from 1 to `most`. The error message names the number as `what`. */
bool parse_positive(const char *what, const char *text, uint32_t most, uint32_t *number);
/* Like getenv, but an empty variable counts as unset. */
const char *nonempty_variable(const char *name);

/* Both ends close on exec. */
bool open_pipe(int *read_end, int *write_end);
void set_nonblocking(int fd);
/* Closes the descriptor unless it is -1, and sets it to -1. */
void close_fd(int *fd);

/* The path of the running executable, with symbolic links resolved. */
const char *executable_path(void);
