/* The scheduler: picks any fiber that is ready, and moves the clock on when none is. */
#include "tests/sim/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/list.h"
#include "core/units.h"
#include "tests/sim/fiber.h"

/* Far beyond any scenario, so reaching either is a livelock. */
#define END_OF_TIME (3600 * PPI_SECOND)
enum { MOST_TURNS = 20 * 1000 * 1000 };

struct task {
    struct ppi_list node;
    struct fiber *fiber;
    uint64_t (*ready_at)(void *context); /* NULL before its first turn. */
    void *context;
};

static struct {
    uint64_t random, now;
    struct ppi_list tasks;
    struct task *running;
    char failure[1024];
} world;

void world_begin(uint64_t seed)
{
    world.random = seed * UINT64_C(0xd1342543de82ef95);
    world.now = PPI_SECOND;
    world.failure[0] = '\0';
    ppi_list_init(&world.tasks);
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
    world.now += time;
    if (world.now > END_OF_TIME)
        world_fail("livelock: an hour has passed");
}

uint64_t world_fingerprint(void)
{
    return world.random ^ world.now;
}

void world_spawn(void (*run)(void *argument), void *argument)
{
    struct task *task = calloc(1, sizeof *task);
    if (!task)
        abort();
    task->fiber = fiber_new(run, argument);
    ppi_list_append(&world.tasks, &task->node);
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

void world_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(world.failure, sizeof world.failure, format, arguments);
    va_end(arguments);
    fiber_yield(world.running->fiber);
    abort();
}

/* NULL if none is ready; the clock then stands at the next time that one is. */
static struct task *pick(void)
{
    struct task *picked = NULL;
    uint64_t ready = 0, next = PPI_NEVER;
    PPI_EACH (struct task, task, &world.tasks) {
        uint64_t time = task->ready_at ? task->ready_at(task->context) : 0;
        if (time <= world.now && world_random(++ready) == 0)
            picked = task;
        next = time < next ? time : next;
    }
    if (!picked)
        world.now = next;
    return picked;
}

const char *world_run(void)
{
    for (unsigned turns = 0; !ppi_list_is_empty(&world.tasks); turns++) {
        struct task *task = world.running = pick();
        if (world.now == PPI_NEVER)
            return "deadlock: every fiber sleeps, and nothing will wake one";
        if (turns == MOST_TURNS)
            return "livelock: the fibers keep taking turns";
        if (task && !fiber_resume(task->fiber)) {
            ppi_list_remove(&task->node);
            free(task);
        }
        if (world.failure[0])
            return world.failure;
    }
    return NULL;
}
