/* The scheduler: runs the ready fibers in random order, and advances the clock when none is
 * ready. */
#include "tests/sim/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/list.h"
#include "base/units.h"
#include "tests/sim/fiber.h"
#include "tests/sim/heap.h"

/* No scenario comes near either limit, so reaching one means a livelock. */
#define END_OF_TIME (3600 * PPI_SECOND)
enum { MAX_SWEEPS = 2 * 1000 * 1000 };

struct task {
    struct ppi_list node;
    struct fiber *fiber;
    uint64_t (*ready_at)(void *context); /* NULL until the task has first run. */
    void *context;
    uint64_t time; /* The latest result of `ready_at`. */
    struct account *account;
    uint64_t process;
};

static struct {
    uint64_t random, now, lateness;
    struct ppi_list tasks;
    struct task *running, *stopped;
    uint64_t last_process;
    bool is_in_step;
    char failure[1024];
} world;

void world_begin(uint64_t seed)
{
    world.random = seed * UINT64_C(0xd1342543de82ef95);
    world.now = PPI_SECOND;
    world.failure[0] = '\0';
    world.is_in_step = false;
    world.lateness = 0;
    world.stopped = NULL;
    ppi_list_init(&world.tasks);
}

void world_wake_late(uint64_t most)
{
    world.lateness = most;
}

void world_keep_in_step(void)
{
    world.is_in_step = true;
}

/* SplitMix64. */
uint64_t world_random(uint64_t below)
{
    uint64_t z = world.random += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return (z ^ z >> 31) % below;
}

bool world_chance(unsigned per_thousand)
{
    return world_random(1000) < per_thousand;
}

uint64_t world_now(void)
{
    return world.now;
}

void world_spend(uint64_t time)
{
    world.now += world.is_in_step ? 0 : time;
    if (world.now > END_OF_TIME)
        world_fail("livelock: an hour has passed");
}

uint64_t world_fingerprint(void)
{
    return world.random ^ world.now;
}

void world_spawn(void (*run)(void *argument), void *argument)
{
    struct task *task = sim_allocate(sizeof *task);
    task->account = heap_charge(NULL);
    task->fiber = fiber_new(run, argument);
    heap_charge(task->account);
    task->process = ++world.last_process;
    ppi_list_append(&world.tasks, &task->node);
}

void world_spawn_thread(void (*run)(void *argument), void *argument)
{
    world_spawn(run, argument);
    ((struct task *)ppi_list_last(&world.tasks))->process = world.running->process;
}

void world_wait(uint64_t (*ready_at)(void *context), void *context)
{
    world.running->ready_at = ready_at;
    world.running->context = context;
    fiber_yield(world.running->fiber);
}

static uint64_t fixed_time(void *time)
{
    return *(uint64_t *)time;
}

void world_sleep(uint64_t time)
{
    world_wait(fixed_time, &(uint64_t){world.now + time});
}

bool world_may_stop(void)
{
    return !world.stopped;
}

void world_stop(uint64_t time)
{
    world.stopped = world.running;
    world_sleep(time);
    world.stopped = NULL;
}

/* Whether another thread has stopped the task's process. */
static bool is_frozen(const struct task *task)
{
    return world.stopped && world.stopped != task && world.stopped->process == task->process;
}

void world_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(world.failure, sizeof world.failure, format, arguments);
    va_end(arguments);
    fiber_yield(world.running->fiber);
    abort();
}

/* Asks each fiber when it will be ready, and advances the clock if none is ready now. */
static void survey(void)
{
    uint64_t next = PPI_NEVER;
    PPI_EACH (struct task, task, &world.tasks) {
        task->time = is_frozen(task)  ? PPI_NEVER
                     : task->ready_at ? task->ready_at(task->context)
                                      : 0;
        next = ppi_min(next, task->time);
    }
    if (next > world.now)
        world.now = next == PPI_NEVER ? next : next + world_random(world.lateness + 1);
}

static void give_turn(struct task *task)
{
    world.running = task;
    heap_charge(task->account);
    const bool goes_on = fiber_resume(task->fiber);
    task->account = heap_charge(NULL);
    if (!goes_on) {
        ppi_list_remove(&task->node);
        free(task);
    }
}

/* Runs the ready fibers. Some are put off until later in this sweep or the next, so that any order
 * can occur. */
static void sweep(void)
{
    struct ppi_list surveyed;
    ppi_list_init(&surveyed);
    ppi_list_splice(&surveyed, &world.tasks);
    for (struct task *task; !world.failure[0] && (task = ppi_list_pop(&surveyed));) {
        const bool is_ready = task->time <= world.now && !is_frozen(task);
        if (is_ready && !world.is_in_step && world_chance(400)) {
            ppi_list_append(world_chance(600) ? &surveyed : &world.tasks, &task->node);
            continue;
        }
        ppi_list_append(&world.tasks, &task->node);
        if (is_ready)
            give_turn(task);
    }
}

const char *world_run(void)
{
    heap_charge(NULL);
    for (unsigned sweeps = 0; !ppi_list_is_empty(&world.tasks); sweeps++) {
        survey();
        if (world.now == PPI_NEVER)
            return "deadlock: every fiber sleeps, and nothing will wake one";
        if (sweeps == MAX_SWEEPS)
            return "livelock: the fibers keep taking turns";
        sweep();
        if (world.failure[0])
            return world.failure;
    }
    return NULL;
}
