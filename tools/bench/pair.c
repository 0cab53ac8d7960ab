/* A shared page, and the ways in which two processes wait for each other on it. */
#include "pair.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "basics.h"

/* What one process writes. Turns alternate between two slots, since it may be one turn ahead.
 * The counters are far enough apart that a processor does not fetch one with another. */
struct side {
    alignas(256) atomic_long bounces;
    alignas(256) atomic_long barriers_entered;
    long values[2];
    sem_t has_swapped;
    alignas(16) char swapped[2][PAIR_MOST_SWAPPED];
};

static struct side *mine, *theirs;
static bool is_leader;

static struct side *map_sides(int file)
{
    struct side *sides = mmap(NULL, 2 * sizeof *sides, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (sides == MAP_FAILED)
        die("mmap", strerror(errno));
    return sides;
}

static struct side *new_sides(int *file)
{
    *file = (int)must(memfd_create("pair", MFD_CLOEXEC), "memfd_create");
    must(ftruncate(*file, 2 * sizeof(struct side)), "ftruncate");
    struct side *sides = map_sides(*file);
    for (int i = 0; i < 2; i++)
        must(sem_init(&sides[i].has_swapped, true, 0), "sem_init");
    return sides;
}

/* To the first or the second of those that it may use, unless a launcher has left it only one. */
static void bind_to_processor(int index)
{
    cpu_set_t allowed, chosen;
    must(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
    if (CPU_COUNT(&allowed) < 2)
        return;
    size_t cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || index-- > 0)
        cpu++;
    CPU_ZERO(&chosen);
    CPU_SET(cpu, &chosen);
    must(sched_setaffinity(0, sizeof chosen, &chosen), "sched_setaffinity");
}

static void take_side(struct side *sides, bool leads)
{
    is_leader = leads;
    mine = &sides[leads];
    theirs = &sides[!leads];
    bind_to_processor(leads ? 0 : 1);
}

void pair_up(bool leads, void (*broadcast)(void *data, size_t size))
{
    char path[64] = "";
    int file = -1;
    struct side *sides = leads ? new_sides(&file) : NULL;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
    broadcast(path, sizeof path);
    take_side(leads ? sides : map_sides((int)must(open(path, O_RDWR | O_CLOEXEC), path)), leads);
}

static void on_child_ended(int signal, siginfo_t *child, void *context)
{
    (void)signal, (void)context;
    if (child->si_status != 0)
        _exit(1);
}

/* Neither process is left spinning if the other fails. */
int pair_fork(void)
{
    int file;
    struct side *sides = new_sides(&file);
    const struct sigaction action = {.sa_sigaction = on_child_ended,
                                     .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP};
    must(sigaction(SIGCHLD, &action, NULL), "sigaction");
    pid_t child = (pid_t)must(fork(), "fork");
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    take_side(sides, child > 0);
    return is_leader ? child : getppid();
}

int pair_join(void)
{
    int status = 0;
    if (is_leader)
        must(wait(&status), "wait");
    return status != 0;
}

bool pair_leads(void)
{
    return is_leader;
}

const void *pair_swap(const void *data, size_t size)
{
    static unsigned turn;
    if (size > PAIR_MOST_SWAPPED)
        die("pair_swap", "too many bytes");
    turn++;
    memcpy(mine->swapped[turn % 2], data, size);
    must(sem_post(&mine->has_swapped), "sem_post");
    while (sem_wait(&theirs->has_swapped) != 0)
        continue;
    return theirs->swapped[turn % 2];
}

long pair_meet(long value, void (*meanwhile)(void))
{
    static long turn;
    turn++;
    mine->values[turn % 2] = value;
    atomic_store(&mine->barriers_entered, turn);
    while (atomic_load(&theirs->barriers_entered) < turn)
        if (meanwhile)
            meanwhile();
    return is_leader ? value : theirs->values[turn % 2];
}

void pair_bounce_line(long count)
{
    static long turn;
    while (count-- > 0) {
        turn++;
        if (is_leader)
            atomic_store_explicit(&mine->bounces, turn, memory_order_release);
        while (atomic_load_explicit(&theirs->bounces, memory_order_acquire) != turn)
            continue;
        if (!is_leader)
            atomic_store_explicit(&mine->bounces, turn, memory_order_release);
    }
}
