/* What ppperf says on stderr. */
#ifndef PPPERF_MESSAGE_H
#define PPPERF_MESSAGE_H

#include <stdbool.h>

/* The worse of two is the greater. */
enum exit_status { EXIT_PASSED, EXIT_FAILED, EXIT_BAD_USAGE };

enum { REASON_SIZE = 1024 };

/* For whoever reports it. An argument may be `refusal()`. */
__attribute__((format(printf, 1, 2))) void keep_reason(const char *format, ...);
/* The same, as a value. It is a macro so that the analyser can see that the value is false. */
#define refuse(...) (keep_reason(__VA_ARGS__), false)
/* This thread's last reason. */
const char *refusal(void);

/* From malloc. NULL is a refusal. */
__attribute__((format(printf, 1, 2))) char *text_of(const char *format, ...);

/* `place` says which lines of batch files are meant. It may be "". */
void complain(const char *place, const char *reason);

/* Prints a note, unless the same has been printed already. For the main thread. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

static inline enum exit_status worse_of(enum exit_status a, enum exit_status b)
{
    return a > b ? a : b;
}

#endif
