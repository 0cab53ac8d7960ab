/* Runs a job again and again, with the first allocation of one rank failing, then its second, and
 * so on until the rank makes no more. */
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <parcelport.h>

#include "tests/allocations/rank.h"

enum { MOST_RANKS = 2, HANG_SECONDS = 100, FEWEST_ALLOCATIONS = 20 };

static const struct job {
    const char *name, *provider;
    int size;
    bool is_adopted;
} jobs[] = {
    {"self", "self", 1, false},
    {"shm", "shm", 2, false},
    {"tcp", "tcp", 2, false},
    {"adopted", "shm", 2, true},
};

static struct report *reports;
static int root_port;

static void need(bool has_worked, const char *what)
{
    if (has_worked)
        return;
    perror(what);
    exit(EXIT_FAILURE);
}

/* While this socket is bound, no other test is given its port, yet rank 0 can listen there. */
static void reserve_root_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    need(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
             bind(fd, (struct sockaddr *)&address, size) == 0 &&
             getsockname(fd, (struct sockaddr *)&address, &size) == 0,
         "a port for the root");
    root_port = ntohs(address.sin_port);
}

struct settings {
    char text[256];
};

static struct settings settings_of(const struct job *job, int rank)
{
    struct settings settings;
    snprintf(settings.text, sizeof settings.text,
             "provider=%s rank=%d size=%d root=127.0.0.1:%d secret=allocations-%d lanes=%d "
             "rendezvous_threshold=32K log=off",
             job->provider, rank, job->size, root_port, root_port, job->size == 1 ? 2 : 1);
    return settings;
}

static void *start_and_close(void *settings)
{
    pp_port *port;
    if (pp_open(settings, &port) != PP_OK || pp_start(port) != PP_OK || pp_close(port) != PP_OK) {
        fprintf(stderr, "no job starts: %s\n", pp_last_error());
        _exit(EXIT_FAILURE);
    }
    return NULL;
}

/* Loading libfabric takes longer than a whole job, so the ranks inherit it. */
static void load_provider(const struct job *job)
{
    struct settings first = settings_of(job, 0), second = settings_of(job, 1);
    pthread_t thread;
    need(pthread_create(&thread, NULL, start_and_close, second.text) == 0, "a thread");
    start_and_close(first.text);
    pthread_join(thread, NULL);
}

static pid_t launch(const struct job *job, int rank, const int sockets[2], long failing)
{
    const pid_t pid = fork();
    need(pid >= 0, "fork");
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(HANG_SECONDS);
    close(sockets[!rank]);
    const struct settings settings = settings_of(job, rank);
    play(&(struct part){settings.text, rank, job->size, job->is_adopted ? sockets[rank] : -1,
                        failing},
         &reports[rank]);
    _exit(EXIT_SUCCESS);
}

static const char *await_end(pid_t pid, bool is_killed)
{
    int status;
    need(waitpid(pid, &status, 0) == pid, "waitpid");
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status) == 0 ? NULL : "a rank failed";
    if (WTERMSIG(status) == SIGALRM)
        return "a rank hangs";
    return is_killed && WTERMSIG(status) == SIGKILL ? NULL : "a rank crashed";
}

/* Returns NULL, or what went wrong. */
static const char *run(const struct job *job, int victim, long failing)
{
    memset(reports, 0, MOST_RANKS * sizeof *reports);
    int sockets[2];
    need(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0, "socketpair");
    pid_t pids[MOST_RANKS] = {0};
    for (int rank = 0; rank < job->size; rank++)
        pids[rank] = launch(job, rank, sockets, rank == victim ? failing : 0);
    close(sockets[0]);
    close(sockets[1]);

    const char *fault = await_end(pids[victim], false);
    if (job->size == 1)
        return fault;
    /* A rank that failed before it met the other is rightly awaited for `bootstrap_timeout`. So the
     * job is ended, as a launcher would. */
    const bool is_killed = fault || !reports[victim].has_started;
    if (is_killed)
        kill(pids[!victim], SIGKILL);
    const char *others = await_end(pids[!victim], is_killed);
    return fault ? fault : others;
}

static const char *judge(const struct job *job, int victim)
{
    bool has_errors = false, blames_memory = false, is_complete = true;
    for (int rank = 0; rank < job->size; rank++) {
        has_errors |= reports[rank].errors > 0;
        blames_memory |= reports[rank].blames_memory;
        is_complete &= reports[rank].is_complete;
    }
    if (!has_errors)
        return is_complete ? NULL : "something is missing, and no rank got an error";
    if (!reports[victim].was_injected)
        return "there was an error, though no allocation failed";
    return blames_memory ? NULL : "no error says that memory ran out";
}

static bool passes(const struct job *job, int victim, long failing)
{
    const char *fault = run(job, victim, failing);
    if (!fault)
        fault = judge(job, victim);
    if (!fault)
        return true;
    fprintf(stderr, "%s, allocation %ld of rank %d: %s\n", job->name, failing, victim, fault);
    for (int rank = 0; rank < job->size; rank++)
        fprintf(stderr, "  rank %d was last at %s\n    first error: %s\n", rank,
                reports[rank].position, reports[rank].first_error);
    return false;
}

static bool fail_each_in_turn(const struct job *job, int victim)
{
    long failing = 0, tolerated = 0, faults = 0;
    do {
        faults += !passes(job, victim, ++failing);
        tolerated += reports[victim].was_injected && reports[0].errors + reports[1].errors == 0;
        /* Once it has started, an adopted job is like any other. */
    } while (job->is_adopted ? reports[victim].was_injected_early : reports[victim].was_injected);
    printf("%s, rank %d: failed %ld allocations, of which the job did without %ld\n", job->name,
           victim, failing - 1, tolerated);
    fflush(stdout);
    return faults == 0 && failing > FEWEST_ALLOCATIONS;
}

int main(int argc, char **argv)
{
    const struct job *job = jobs, *end = jobs + sizeof jobs / sizeof *jobs;
    while (argc > 1 && job < end && strcmp(job->name, argv[1]) != 0)
        job++;
    if ((argc != 2 && argc != 4) || job == end) {
        fprintf(stderr, "usage: %s self|shm|tcp|adopted [ALLOCATION RANK]\n", argv[0]);
        return 2;
    }
    reports = mmap(NULL, MOST_RANKS * sizeof *reports, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(reports != MAP_FAILED, "mmap");
    reserve_root_port();
    if (job->size > 1)
        load_provider(job);
    if (argc == 4)
        return !passes(job, job->size > 1 && *argv[3] == '1', strtol(argv[2], NULL, 10));
    bool has_passed = true;
    for (int victim = 0; victim < job->size; victim++)
        has_passed &= fail_each_in_turn(job, victim);
    return !has_passed;
}
