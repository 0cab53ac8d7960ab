/* Functions with stacks of their own, so that simulated ranks can make the real blocking calls. */
#pragma once

#include <stdbool.h>

struct fiber;

struct fiber *fiber_new(void (*run)(void *argument), void *argument);
/* Runs the fiber until it yields. If the fiber ends instead, frees it and returns false. */
bool fiber_resume(struct fiber *fiber);
void fiber_yield(struct fiber *fiber);
