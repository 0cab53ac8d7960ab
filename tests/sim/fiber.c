/* Fibers on ucontext. The sanitizers are told about each change of stack. */
#include "tests/sim/fiber.h"

#include <stdlib.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

enum { STACK_SIZE = 256 * 1024 };

/* The context of a fiber, or of the caller that resumes it. */
struct side {
    ucontext_t context;
    const void *stack;
    size_t stack_size;
    void *sanitizer;
};

struct fiber {
    struct side inside, outside;
    void (*run)(void *argument);
    void *argument;
    bool has_ended;
};

/* makecontext cannot pass a pointer. */
static struct fiber *resuming;

static void arrive(struct side *from, void *fake_stack)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(fake_stack, &from->stack, &from->stack_size);
#endif
    (void)from, (void)fake_stack;
}

static void cross(struct side *from, struct side *to, bool for_good)
{
    void *fake_stack = NULL;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(for_good ? NULL : &fake_stack, to->stack, to->stack_size);
#endif
#ifdef __SANITIZE_THREAD__
    from->sanitizer = __tsan_get_current_fiber();
    if (!to->sanitizer)
        to->sanitizer = __tsan_create_fiber(0);
    __tsan_switch_to_fiber(to->sanitizer, 0);
#endif
    (void)for_good;
    swapcontext(&from->context, &to->context);
    arrive(to, fake_stack);
}

static void enter(void)
{
    struct fiber *fiber = resuming;
    arrive(&fiber->outside, NULL);
    fiber->run(fiber->argument);
    fiber->has_ended = true;
    cross(&fiber->inside, &fiber->outside, true);
}

static void prepare(ucontext_t *context, void *stack)
{
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(context, enter, 0);
}

struct fiber *fiber_new(void (*run)(void *argument), void *argument)
{
    struct fiber *fiber = malloc(sizeof *fiber + STACK_SIZE);
    if (!fiber)
        abort();
    *fiber = (struct fiber){
        .inside = {.stack = fiber + 1, .stack_size = STACK_SIZE}, .run = run, .argument = argument};
    prepare(&fiber->inside.context, fiber + 1);
    return fiber;
}

bool fiber_resume(struct fiber *fiber)
{
    resuming = fiber;
    cross(&fiber->outside, &fiber->inside, false);
    if (!fiber->has_ended)
        return true;
#ifdef __SANITIZE_THREAD__
    __tsan_destroy_fiber(fiber->inside.sanitizer);
#endif
    free(fiber);
    return false;
}

void fiber_yield(struct fiber *fiber)
{
    cross(&fiber->inside, &fiber->outside, false);
}
