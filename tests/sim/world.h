/* The simulated world: a seed, a virtual clock, and fibers that take turns on one thread. Nothing
 * else is random, so a seed always plays out the same way. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void world_begin(uint64_t seed);
/* Makes sleepers wake up to `most` late, so that they may find several events waiting. */
void world_wake_late(uint64_t most);
/* For thousands of fibers: all ready fibers run in a fixed order, and their work takes no time. */
void world_keep_in_step(void);
/* Runs fibers until all have ended. Returns NULL, or what went wrong. */
const char *world_run(void);

uint64_t world_random(uint64_t below);
bool world_chance(unsigned per_thousand);

uint64_t world_now(void);
void world_spend(uint64_t time);

/* A hash of the random choices and the time so far, for comparing two runs. */
uint64_t world_fingerprint(void);

void world_spawn(void (*run)(void *argument), void *argument);

/* ---- For fibers only ---- */

/* Yields until the time that `ready_at` returns. That time may change, and may be PPI_NEVER. */
void world_wait(uint64_t (*ready_at)(void *context), void *context);
void world_sleep(uint64_t time);
/* Spawns another thread of the running fiber's process. */
void world_spawn_thread(void (*run)(void *argument), void *argument);
/* Stops all threads of this process for a time, as SIGSTOP does, so the caller may hold locks. Only
 * one process is stopped at a time, so ask world_may_stop first. */
void world_stop(uint64_t time);
bool world_may_stop(void);
_Noreturn void world_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define world_check(condition) \
    ((condition) ? (void)0 : world_fail("%s:%d: %s", __FILE__, __LINE__, #condition))
