/* Stores the reason for a refusal, and prints errors and notes. */
#include "message.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_reason[REASON_SIZE];

void keep_reason(const char *format, ...)
{
    char reason[REASON_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    memcpy(last_reason, reason, strlen(reason) + 1);
}

const char *refusal(void)
{
    return last_reason;
}

char *text_of(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const bool is_made = vasprintf(&text, format, arguments) >= 0 || refuse("out of memory");
    va_end(arguments);
    return is_made ? text : NULL;
}

void print_error(const char *place, const char *reason)
{
    char line[8 * REASON_SIZE];
    snprintf(line, sizeof line, "%s%s%s", place, *place ? ": " : "", reason);
    /* The text quotes files and other hosts, which must not be able to control the terminal. */
    for (char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    fprintf(stderr, "ppperf: %s\n", line);
}

void note(const char *format, ...)
{
    static char said[16 * REASON_SIZE];
    char text[REASON_SIZE], line[REASON_SIZE + 32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    snprintf(line, sizeof line, "ppperf: note: %s\n", text);
    if (strstr(said, line))
        return;
    fputs(line, stderr);
    const size_t used = strlen(said), length = strlen(line);
    if (used + length < sizeof said)
        memcpy(said + used, line, length + 1);
}
