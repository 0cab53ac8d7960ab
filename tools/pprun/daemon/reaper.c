/* Adopts and kills whatever a job leaves behind, even what has left its process group. */
#include "tools/pprun/daemon/reaper.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/poller.h"
#include "tools/pprun/util/signals.h"
#include "tools/pprun/util/system.h"

static bool has_children(void)
{
    pid_t pid;
    do
        pid = waitpid(-1, NULL, WNOHANG);
    while (pid > 0);
    return pid == 0;
}

/* It is safe to kill only children, whose ids cannot be reused until this process reaps them. */
static void kill_children(void)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        uint64_t pid;
        siginfo_t info;
        if (ppi_parse_count(entry->d_name, &pid) &&
            waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill((pid_t)pid, SIGKILL);
    }
    closedir(processes);
}

void kill_descendants(void)
{
    /* Each round of killing makes the next generation our children. The deadline is for a process
     * that is stuck in the kernel, or that has become another user's. */
    uint64_t deadline = ppi_clock_now() + GRACE_PERIOD;
    while (has_children() && !deadline_passed(&deadline)) {
        kill_children();
        nanosleep(&(struct timespec){.tv_nsec = PPI_MILLISECOND}, NULL);
    }
}

static int wait_for_child(pid_t child, const sigset_t *signals)
{
    int status = 0, number;
    while (waitpid(child, &status, WNOHANG) == 0)
        if (sigwait(signals, &number) == 0 && number != SIGCHLD)
            kill(child, number);
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

/* Forks a child that gets SIGTERM when this process dies. */
static pid_t fork_dependant(void)
{
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        die("start its daemon");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        if (getppid() != parent)
            _exit(EXIT_FAILURE);
    }
    return child;
}

int reaper_run(int (*daemon)(void))
{
    /* Neither the user's terminal nor the death of the parent may signal this process. The front
     * end decides what a signal means, and the end of stdin shows that the parent is gone. */
    setsid();
    prctl(PR_SET_PDEATHSIG, 0);

    const sigset_t signals = signals_block((const int[]){SIGCHLD, SIGHUP, SIGINT, SIGTERM, 0});

    /* A login script's background processes became our children at the exec, but are not part of
     * the job. A new process has none of those children, and will adopt none of their orphans. */
    pid_t reaper = has_children() ? fork_dependant() : 0;
    if (reaper)
        return wait_for_child(reaper, &signals);

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork_dependant();
    if (child == 0) {
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        return daemon();
    }
    int status = wait_for_child(child, &signals);
    kill_descendants();
    return status;
}
