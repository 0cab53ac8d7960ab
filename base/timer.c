/*
 * A hierarchical timing wheel (Varghese and Lauck).
 *
 * Time is counted in steps of 65,536 ns, and a count is read as digits of 6 bits. A timer lies on
 * the level of the highest digit in which its step differs from the wheel's, in the slot of that
 * digit. When time reaches a slot, the slot's timers fire or move down, so no timer is touched more
 * than once a level.
 */
#include "base/timer.h"

#include <assert.h>

#include "base/bytes.h"
#include "base/units.h"

enum { STEP_BITS = 16, DIGIT_BITS = 6 };
static_assert(STEP_BITS + PPI_TIMER_LEVELS * DIGIT_BITS == 64, "the wheel covers all times");
static_assert(PPI_TIMER_SLOTS == 1 << DIGIT_BITS, "a slot for each digit");

void ppi_timers_init(struct ppi_timers *timers)
{
    *timers = (struct ppi_timers){0};
    ppi_list_init(&timers->overdue);
    for (unsigned slot = 0; slot < PPI_TIMER_LEVELS * PPI_TIMER_SLOTS; slot++)
        ppi_list_init(&timers->slots[slot]);
}

static void insert(struct ppi_timers *timers, struct ppi_timer *timer)
{
    assert(timer->step >= timers->step);
    unsigned highest_bit = 63 - (unsigned)__builtin_clzll((timer->step ^ timers->step) | 1);
    unsigned level = highest_bit / DIGIT_BITS;
    unsigned digit = (unsigned)(timer->step >> level * DIGIT_BITS) % PPI_TIMER_SLOTS;
    timer->slot = level * PPI_TIMER_SLOTS + digit;
    timers->occupied[level] |= UINT64_C(1) << digit;
    ppi_list_append(&timers->slots[timer->slot], &timer->node);
}

static void take_out(struct ppi_timers *timers, struct ppi_timer *timer)
{
    ppi_list_remove(&timer->node);
    if (ppi_list_is_empty(&timers->slots[timer->slot]))
        timers->occupied[timer->slot / PPI_TIMER_SLOTS] &=
            ~(UINT64_C(1) << timer->slot % PPI_TIMER_SLOTS);
}

void ppi_timer_cancel(struct ppi_timers *timers, struct ppi_timer *timer)
{
    if (!ppi_timer_is_set(timer))
        return;
    take_out(timers, timer);
    timers->count--;
}

void ppi_timer_set(struct ppi_timers *timers, struct ppi_timer *timer, uint64_t time)
{
    ppi_timer_cancel(timers, timer);
    /* Round up, so that a timer is never early. A time within a step of PPI_NEVER wraps, and
     * cancels. */
    uint64_t rounded = ppi_round_up(time, UINT64_C(1) << STEP_BITS);
    if (rounded < time)
        return;
    timer->step = ppi_max(rounded >> STEP_BITS, timers->step);
    insert(timers, timer);
    timers->count++;
}

/* Finds the slot that time reaches first, and returns the step at which it does, or PPI_NEVER. */
static uint64_t find_first(const struct ppi_timers *timers, unsigned *slot)
{
    for (unsigned level = 0; level < PPI_TIMER_LEVELS; level++) {
        if (!timers->occupied[level])
            continue;
        unsigned digit = (unsigned)__builtin_ctzll(timers->occupied[level]);
        unsigned shift = level * DIGIT_BITS;
        *slot = level * PPI_TIMER_SLOTS + digit;
        return ((timers->step >> shift) / PPI_TIMER_SLOTS * PPI_TIMER_SLOTS + digit) << shift;
    }
    return PPI_NEVER;
}

uint64_t ppi_timers_next(const struct ppi_timers *timers)
{
    uint64_t step = find_first(timers, &(unsigned){0});
    return step == PPI_NEVER ? PPI_NEVER : step << STEP_BITS;
}

static void collect(struct ppi_timers *timers, uint64_t last_step, struct ppi_list *due)
{
    unsigned slot = 0;
    for (uint64_t step; (step = find_first(timers, &slot)) <= last_step;) {
        timers->step = step;
        PPI_EACH (struct ppi_timer, timer, &timers->slots[slot]) {
            take_out(timers, timer);
            if (timer->step == step)
                ppi_list_append(due, &timer->node);
            else
                insert(timers, timer);
        }
    }
    timers->step = ppi_max(timers->step, last_step);
}

bool ppi_timers_run(struct ppi_timers *timers, uint64_t now, bool in_background, pp_port *lane)
{
    struct ppi_list due;
    ppi_list_init(&due);
    collect(timers, now >> STEP_BITS, &due);
    if (in_background) {
        PPI_EACH (struct ppi_timer, timer, &due)
            if (!timer->runs_in_background)
                ppi_list_move(&timers->overdue, &timer->node);
    } else {
        ppi_list_splice(&due, &timers->overdue);
    }
    bool fires = !ppi_list_is_empty(&due);
    for (struct ppi_timer *timer; (timer = ppi_list_pop(&due));) {
        timers->count--;
        timer->fire(lane, timer);
    }
    return fires;
}
