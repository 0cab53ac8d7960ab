/* Thin covers for system calls. */
#include "tools/pprun/util/system.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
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

char *text_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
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

int signals_open(const int *signals)
{
    sigset_t set;
    sigemptyset(&set);
    for (const int *number = signals; *number; number++)
        sigaddset(&set, *number);
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* An inherited SIG_IGN would have the kernel discard our children's exit statuses. */
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        die("wait for signals");
    return fd;
}

int signals_next(int fd, pid_t *sender)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return 0;
    *sender = (pid_t)info.ssi_pid;
    return (int)info.ssi_signo;
}

void signals_reset(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

char *signal_text(int signal)
{
#define NAME(signal) [signal] = #signal
    static const char *const names[NSIG] = {
        NAME(SIGHUP),  NAME(SIGINT),  NAME(SIGQUIT), NAME(SIGILL),  NAME(SIGTRAP), NAME(SIGABRT),
        NAME(SIGBUS),  NAME(SIGFPE),  NAME(SIGKILL), NAME(SIGUSR1), NAME(SIGSEGV), NAME(SIGUSR2),
        NAME(SIGPIPE), NAME(SIGALRM), NAME(SIGTERM), NAME(SIGXCPU), NAME(SIGXFSZ), NAME(SIGSYS),
    };
#undef NAME
    if (!names[signal])
        return text_format("signal %d (%s)", signal, strsignal(signal));
    return text_format("signal %d (%s, %s)", signal, names[signal], strsignal(signal));
}

const char *own_path(void)
{
    static char path[PATH_MAX];
    if (!path[0] && readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        die("read /proc/self/exe");
    return path;
}
