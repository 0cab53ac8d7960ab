/* What ppperf says on stderr. */
#pragma once

#include <stdbool.h>

/* A worse status has a greater value. */
enum exit_status { EXIT_PASSED, EXIT_FAILED, EXIT_BAD_USAGE };

enum { REASON_SIZE = 1024 };

/* Stores the reason for a refusal, for the caller to report. An argument may be `refusal()`. */
__attribute__((format(printf, 1, 2))) void keep_reason(const char *format, ...);
/* Stores a reason, and gives false. This is a macro so that the analyser can see the value. */
#define refuse(...) (keep_reason(__VA_ARGS__), false)
/* This thread's last reason. */
const char *refusal(void);

/* Returns text from malloc, or NULL after a refusal. */
__attribute__((format(printf, 1, 2))) char *text_of(const char *format, ...);

/* `place` says which lines of batch files are meant. It may be "". */
void print_error(const char *place, const char *reason);

/* Prints a note, unless the same note was printed already. Only for the main thread. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

static inline enum exit_status worse_of(enum exit_status a, enum exit_status b)
{
    return a > b ? a : b;
}
