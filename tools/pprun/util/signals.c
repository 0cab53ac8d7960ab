/* Blocks, reads, resets and names signals. */
#include "tools/pprun/util/signals.h"

#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "tools/pprun/util/system.h"

sigset_t signals_block(const int *signals)
{
    sigset_t set;
    sigemptyset(&set);
    for (const int *number = signals; *number; number++)
        sigaddset(&set, *number);
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* With an inherited SIG_IGN, the kernel would discard our children's exit statuses. */
    signal(SIGCHLD, SIG_DFL);
    return set;
}

int signals_open(const int *signals)
{
    const sigset_t set = signals_block(signals);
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
