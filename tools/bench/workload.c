/* The command line, the pair of processes and the clock of a benchmark program. */
#include "workload.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct work work;

void die(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, why);
    exit(1);
}

long must(long result, const char *what)
{
    if (result < 0)
        die(what, strerror(errno));
    return result;
}

static long number_in(const char *text, long least)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < least)
        die(text, "not a whole number, or too small");
    return number;
}

static char *new_buffer(void)
{
    char *buffer = aligned_alloc(4096, (work.size / 4096 + 1) * 4096);
    if (!buffer)
        die("aligned_alloc", strerror(errno));
    return buffer;
}

void choose_work(int argc, char **argv, const struct workload *workloads)
{
    if (argc != 5)
        die("usage", "WORKLOAD SIZE COUNT WINDOW");
    while (workloads->name && strcmp(workloads->name, argv[1]) != 0)
        workloads++;
    if (!workloads->name)
        die(argv[1], "no such workload");
    work.workload = workloads;
    work.size = (size_t)number_in(argv[2], 0);
    work.count = number_in(argv[3], 1);
    work.window = number_in(argv[4], 0);
    work.outgoing = new_buffer();
    work.incoming = new_buffer();
}

/* To the first or the second of those that it may use, as pprun and mpirun would. */
static void bind_to_processor(int index)
{
    cpu_set_t allowed, chosen;
    must(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
    if (CPU_COUNT(&allowed) < 2)
        die("cannot bind", "the benchmark needs two processors");
    size_t cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || index-- > 0)
        cpu++;
    CPU_ZERO(&chosen);
    CPU_SET(cpu, &chosen);
    must(sched_setaffinity(0, sizeof chosen, &chosen), "sched_setaffinity");
}

int fork_pair(void)
{
    pid_t child = (pid_t)must(fork(), "fork");
    work.leads = child > 0;
    if (!work.leads)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    bind_to_processor(work.leads ? 0 : 1);
    return work.leads ? child : getppid();
}

int join_pair(void)
{
    int status = 0;
    if (work.leads)
        must(wait(&status), "wait");
    return status != 0;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void measure(void)
{
    /* Only now, after any fork, so that each process has pages of its own. */
    memset(work.outgoing, 1, work.size);
    memset(work.incoming, 2, work.size);
    work.workload->run(work.count / 10 + 1);
    double start = seconds_now();
    work.workload->run(work.count);
    double seconds = seconds_now() - start;
    if (work.leads)
        printf("%g\n", seconds / (double)work.count / work.workload->messages_each);
}

long next_window(long left)
{
    return work.window > 0 && work.window < left ? work.window : left;
}
