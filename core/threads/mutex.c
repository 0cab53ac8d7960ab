/* The slow side of the mutex: waiting for it, and giving and ending the favour. */
#include "core/threads/mutex.h"

#include <sched.h>
#include <stdlib.h>

/* Ending a favour costs as much as some hundred plain locks. So each time that it must be ended it
 * gets harder to earn, and threads that take turns soon stop paying. */
enum { FIRST_STREAK = 64, LONGEST_STREAK = 1 << 18 };
enum { SPINS = 256, YIELDS = 4 };

void ppi_mutex_init(struct ppi_mutex *mutex)
{
    *mutex = (struct ppi_mutex){.streak_for_favour = FIRST_STREAK};
    pthread_mutex_init(&mutex->plain, NULL);
}

void ppi_mutex_destroy(struct ppi_mutex *mutex)
{
    for (struct ppi_seat *seat; (seat = mutex->seats);) {
        mutex->seats = seat->next;
        free(seat);
    }
    pthread_mutex_destroy(&mutex->plain);
}

struct ppi_seat *ppi_mutex_seat(struct ppi_mutex *mutex)
{
    if (mutex->entered)
        return mutex->entered;
    const void *thread = ppi_this_thread();
    for (struct ppi_seat *seat = mutex->seats; seat; seat = seat->next)
        if (seat->thread == thread)
            return seat;
    struct ppi_seat *seat = ppi_allocate_apart(sizeof *seat);
    if (seat) {
        *seat = (struct ppi_seat){.thread = thread, .next = mutex->seats};
        mutex->seats = seat;
    }
    return seat;
}

bool ppi_back_off(unsigned *steps)
{
    if (*steps >= SPINS) {
        sched_yield();
    } else {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
    *steps += *steps < SPINS + YIELDS;
    return *steps < SPINS + YIELDS;
}

/* With the plain mutex held: whether nobody is inside by favour, or can get in so. */
static bool has_ended_favour(struct ppi_mutex *mutex, const struct ppi_waiter *waiter)
{
    struct ppi_seat *favoured = atomic_load_explicit(&mutex->favoured, memory_order_relaxed);
    if (favoured) {
        atomic_store(&mutex->favoured, NULL);
        waiter->ops->fence_all_threads();
        mutex->leaving = favoured;
        mutex->streak_for_favour = (unsigned)ppi_min(2 * mutex->streak_for_favour, LONGEST_STREAK);
    }
    if (mutex->leaving && atomic_load_explicit(&mutex->leaving->is_inside, memory_order_acquire))
        return false;
    mutex->leaving = NULL;
    return true;
}

static void take_over(struct ppi_mutex *mutex, const struct ppi_waiter *waiter)
{
    mutex->entered = NULL;
    if (mutex->last_thread != ppi_this_thread()) {
        mutex->last_thread = ppi_this_thread();
        mutex->handovers++;
        mutex->streak = 0;
    }
    if (++mutex->streak < mutex->streak_for_favour || !waiter->can_fence)
        return;
    mutex->streak = 0;
    /* Release: other threads read the seat, to learn that it is not theirs. */
    atomic_store_explicit(&mutex->favoured, ppi_mutex_seat(mutex), memory_order_release);
}

bool ppi_mutex_try_plainly(struct ppi_mutex *mutex, const struct ppi_waiter *waiter)
{
    if (pthread_mutex_trylock(&mutex->plain) != 0)
        return false;
    if (!has_ended_favour(mutex, waiter)) {
        pthread_mutex_unlock(&mutex->plain);
        return false;
    }
    take_over(mutex, waiter);
    return true;
}

static void wait_for_plain(struct ppi_mutex *mutex)
{
    atomic_fetch_add_explicit(&mutex->wanted, 1, memory_order_relaxed);
    bool is_held = false;
    for (unsigned steps = 0; !is_held && steps < SPINS; ppi_back_off(&steps))
        is_held = pthread_mutex_trylock(&mutex->plain) == 0;
    if (!is_held)
        pthread_mutex_lock(&mutex->plain);
    atomic_fetch_sub_explicit(&mutex->wanted, 1, memory_order_relaxed);
}

void ppi_mutex_lock_plainly(struct ppi_mutex *mutex, const struct ppi_waiter *waiter)
{
    if (pthread_mutex_trylock(&mutex->plain) != 0)
        wait_for_plain(mutex);
    for (unsigned steps = 0; !has_ended_favour(mutex, waiter);)
        ppi_back_off(&steps);
    take_over(mutex, waiter);
}
