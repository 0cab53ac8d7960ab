/* One rank of a job that does nothing but start, for the tests to drive. Its arguments are steps:
 *
 *   join       joins, checks an allgather, and prints "rank R of N token T"
 *   exchange_only  joins, with no allgather and no output
 *   adopt=R/N  like join, as rank R of N with the test as the exchange: prints "exchange HEX", and
 *              reads everyone's records from stdin
 *   leave      leaves the job that was joined last
 *   cycle=N    joins and leaves N times, at this rank's own pace, and checks for leaks
 *   gather=N   checks an allgather of N bytes
 *   sockets    prints "sockets S", the number that it holds
 *   storm      from now on a signal interrupts it every millisecond
 *   wait       prints "waiting", and reads a line
 *   compute    spins without calling the library
 *   abort=N    aborts the job
 *   exit=N     exits without leaving
 *
 * "R:step" is for rank R alone, of the job that was joined last. A failure prints its message and
 * exits with 1. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "bootstrap/bootstrap.h"
#include "system/random.h"

enum { MAX_JOBS = 8, SPIN_SECONDS = 120 };

struct process {
    struct ppi_settings settings;
    struct ppi_log log;
    struct ppi_bootstrap *jobs[MAX_JOBS];
    size_t count;
    struct ppi_identity identity;
};

static void require(bool condition, const char *otherwise)
{
    if (!condition) {
        fprintf(stderr, "joiner: %s\n", otherwise);
        exit(1);
    }
}

static void check(pp_status status)
{
    require(status == PP_OK, status == PP_OK ? "" : pp_last_error());
}

static struct ppi_bootstrap *last_job(const struct process *process)
{
    return process->count > 0 ? process->jobs[process->count - 1] : NULL;
}

/* Each record depends on the token too, so the check also shows that all ranks have the same token.
 */
static uint8_t byte_of(const struct ppi_identity *identity, size_t rank, size_t at)
{
    return (uint8_t)((rank >> at % 2 * 8) + at / 7 + identity->token[at % sizeof identity->token]);
}

static void gather(struct process *process, size_t size)
{
    const struct ppi_identity *identity = &process->identity;
    size_t total = size * (size_t)identity->size;
    uint8_t *mine = malloc(size + total + 1), *everyones = mine + size;
    require(mine, "out of memory");
    for (size_t at = 0; at < size; at++)
        mine[at] = byte_of(identity, (size_t)identity->rank, at);
    pp_status status = ppi_bootstrap_allgather(last_job(process), mine, everyones, size);
    bool intact = true;
    for (size_t at = 0; at < total && status == PP_OK; at++)
        intact &= everyones[at] == byte_of(identity, at / size, at % size);
    free(mine);
    check(status);
    require(intact, "a record is wrong");
}

static void exchange_only(struct process *process)
{
    require(process->count < MAX_JOBS, "too many jobs");
    struct ppi_identity before = process->identity;
    check(ppi_bootstrap_join(&process->settings, &process->log, &process->jobs[process->count++],
                             &process->identity));
    require(memcmp(before.token, process->identity.token, sizeof before.token) != 0,
            "the token is not fresh");
}

static void join(struct process *process)
{
    exchange_only(process);
    gather(process, 48);
}

static pp_status exchange_through_test(const void *mine, void *everyones, size_t size, void *user)
{
    printf("exchange ");
    for (size_t i = 0; i < size; i++)
        printf("%02x", ((const uint8_t *)mine)[i]);
    printf("\n");
    fflush(stdout);
    size_t ranks = *(const size_t *)user;
    return fread(everyones, size, ranks, stdin) == ranks ? PP_OK : PP_ERR_PEER_LOST;
}

static void adopt(struct process *process, int rank, size_t size)
{
    check(ppi_bootstrap_adopt(&process->settings, &process->log, rank, (int)size,
                              exchange_through_test, &size, &process->jobs[process->count++],
                              &process->identity));
    gather(process, 48);
}

static void leave(struct process *process)
{
    require(process->count > 0, "no job to leave");
    ppi_bootstrap_leave(process->jobs[--process->count]);
}

/* Counts a folder's entries. With `sockets`, counts only the sockets that the library can have
 * opened, and checks that each is close-on-exec. */
static int count_entries(const char *path, bool sockets)
{
    DIR *folder = opendir(path);
    require(folder, "cannot read /proc");
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct stat about;
        if (sockets && (fd <= 2 || fstat(fd, &about) != 0 || !S_ISSOCK(about.st_mode)))
            continue;
        require(!sockets || fcntl(fd, F_GETFD) == FD_CLOEXEC, "a socket would outlive an exec");
        count++;
    }
    closedir(folder);
    return count;
}

static void cycle(struct process *process, long times)
{
    int descriptors = 0;
    for (long i = 0; i < times; i++) {
        join(process);
        if ((i + process->identity.rank) % 7 == 0)
            usleep(2000);
        leave(process);
        if ((i + process->identity.rank) % 5 == 0)
            usleep(2000);
        if (i == 0)
            descriptors = count_entries("/proc/self/fd", false);
    }
    require(count_entries("/proc/self/fd", false) == descriptors, "descriptors leaked");
    printf("cycled %ld\n", times);
}

static void ignore_signal(int number)
{
    (void)number;
}

static void start_storm(void)
{
    const struct timeval millisecond = {0, 1000};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){millisecond, millisecond}, NULL);
}

static void compute(void)
{
    /* At the lowest priority, so that a test with many such ranks leaves the machine usable. */
    require(nice(19) != -1, "cannot lower the priority");
    for (time_t end = time(NULL) + SPIN_SECONDS; time(NULL) < end;)
        continue;
    require(false, "nothing ended this rank");
}

static void print_identity(const struct ppi_identity *identity)
{
    char token[2 * sizeof identity->token + 1];
    ppi_hex(identity->token, sizeof identity->token, token);
    printf("rank %d of %d token %s\n", identity->rank, identity->size, token);
}

static void take_step(struct process *process, const char *step)
{
    const char *equals = strchr(step, '=');
    long number = equals ? strtol(equals + 1, NULL, 10) : 0;
    if (strcmp(step, "join") == 0) {
        join(process);
        print_identity(&process->identity);
    } else if (strcmp(step, "exchange_only") == 0) {
        exchange_only(process);
    } else if (strncmp(step, "adopt=", 6) == 0 && strchr(step, '/')) {
        adopt(process, (int)number, strtoul(strchr(step, '/') + 1, NULL, 10));
        print_identity(&process->identity);
    } else if (strcmp(step, "leave") == 0) {
        leave(process);
    } else if (strncmp(step, "cycle=", 6) == 0) {
        cycle(process, number);
    } else if (strncmp(step, "gather=", 7) == 0) {
        gather(process, (size_t)number);
    } else if (strcmp(step, "sockets") == 0) {
        printf("sockets %d\n", count_entries("/proc/self/fd", true));
    } else if (strcmp(step, "storm") == 0) {
        start_storm();
    } else if (strcmp(step, "wait") == 0) {
        puts("waiting");
        fflush(stdout);
        getchar();
    } else if (strcmp(step, "compute") == 0) {
        compute();
    } else if (strncmp(step, "abort=", 6) == 0) {
        printf("aborting\n");
        ppi_bootstrap_abort(last_job(process), (int)number);
    } else {
        require(strncmp(step, "exit=", 5) == 0, "no such step");
        _exit((int)number);
    }
    fflush(stdout);
}

int main(int argc, char **argv)
{
    /* Static, so that a failure leaves nothing that the leak checker cannot reach. */
    static struct process process;
    check(ppi_settings_load(&process.settings, NULL));
    check(ppi_bootstrap_check(&process.settings));
    process.log = (struct ppi_log){.level = process.settings.log, .rank = -1};
    for (int i = 1; i < argc; i++) {
        char *step;
        long rank = strtol(argv[i], &step, 10);
        if (*step != ':')
            take_step(&process, argv[i]);
        else if (rank == process.identity.rank)
            take_step(&process, step + 1);
    }
    while (process.count > 0)
        leave(&process);
    ppi_settings_free(&process.settings);
    process = (struct process){0};
    return 0;
}
