/* Wrappers around the C library that exit when memory runs out, and small helpers. */
#include "tools/pprun/util/system.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "system/descriptors.h"
#include "system/random.h"

void die(const char *what)
{
    fprintf(stderr, "pprun: cannot %s: %s\n", what, ppi_errno_text(errno).text);
    _exit(EXIT_FAILURE);
}

static void *checked(void *memory)
{
    if (!memory)
        die("allocate memory");
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *reallocate(void *array, size_t count, size_t size)
{
    return checked(reallocarray(array, count, size));
}

char *text_copy(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *text_vformat(const char *format, va_list arguments)
{
    char *text;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    return text;
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

char *random_text(size_t size)
{
    unsigned char noise[32];
    assert(size <= sizeof noise);
    if (ppi_random(noise, size) != PP_OK)
        die("get random bytes");
    char *text = allocate(2 * size + 1, 1);
    ppi_hex(noise, size, text);
    return text;
}

bool parse_positive(const char *what, const char *text, uint32_t most, uint32_t *number)
{
    uint64_t count;
    if (!ppi_parse_count(text, &count) || count < 1 || count > most)
        return fail("%s must be a number from 1 to %" PRIu32 ", not '%s'", what, most, text);
    *number = (uint32_t)count;
    return true;
}

const char *nonempty_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool open_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *read_end = ends[0];
    *write_end = ends[1];
    return true;
}

void set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

const char *executable_path(void)
{
    static char path[PATH_MAX];
    if (!path[0] && readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        die("read /proc/self/exe");
    return path;
}
