/* Functions with stacks of their own, so that simulated ranks can make the real blocking calls. */
#ifndef SIM_FIBER_H
#define SIM_FIBER_H

#include <stdbool.h>

struct fiber;

struct fiber *fiber_new(void (*run)(void *argument), void *argument);
/* Runs the fiber until it yields. If the fiber ends instead, frees it and returns false. */
bool fiber_resume(struct fiber *fiber);
void fiber_yield(struct fiber *fiber);

#endif
