/* The slow side of the mutex: waiting for it, and giving and ending the favour. */
#include "core/state/threads/biased_lock.h"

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

void ppi_mutex_reset(struct ppi_mutex *mutex)
{
    atomic_store(&mutex->favoured, NULL);
    ppi_mutex_leave(&mutex->sole);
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

static bool is_inside(const struct ppi_seat *seat)
{
    /* Acquire: a thread that finds the seat empty goes on to use what was done inside. */
    return seat && atomic_load_explicit(&seat->is_inside, memory_order_acquire);
}

/* With the plain mutex held: whether nobody is inside by favour, or can get in so. */
static bool has_ended_favour(struct ppi_mutex *mutex, const struct ppi_waiter *waiter)
{
    struct ppi_seat *favoured = mutex->suspended;
    mutex->suspended = NULL;
    if (favoured && favoured->thread == ppi_this_thread()) {
        atomic_store_explicit(&mutex->favoured, favoured, memory_order_release);
        return true;
    }
    if (!favoured)
        favoured = atomic_load_explicit(&mutex->favoured, memory_order_relaxed);
    if (favoured) {
        atomic_store(&mutex->favoured, NULL);
        waiter->ops->fence_all_threads();
        mutex->leaving = favoured;
        mutex->streak_for_favour = (unsigned)ppi_min(2 * mutex->streak_for_favour, LONGEST_STREAK);
    }
    if (is_inside(mutex->leaving))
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

static void lock_plain(struct ppi_mutex *mutex)
{
    if (pthread_mutex_trylock(&mutex->plain) == 0)
        return;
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
    lock_plain(mutex);
    for (unsigned steps = 0; !has_ended_favour(mutex, waiter);)
        ppi_back_off(&steps);
    take_over(mutex, waiter);
}

void ppi_mutex_lock_sole_plainly(struct ppi_mutex *mutex, const struct ppi_waiter *waiter)
{
    lock_plain(mutex);
    mutex->suspended = NULL;
    if (waiter->can_fence)
        atomic_store_explicit(&mutex->favoured, &mutex->sole, memory_order_release);
    atomic_store_explicit(&mutex->sole.is_inside, true, memory_order_relaxed);
    pthread_mutex_unlock(&mutex->plain);
}

static bool is_anyone_inside(const struct ppi_mutex *mutex)
{
    return is_inside(&mutex->sole) || is_inside(mutex->suspended) || is_inside(mutex->leaving);
}

bool ppi_mutex_try_suspending(struct ppi_mutex *mutex, const struct ppi_waiter *waiter)
{
    if (pthread_mutex_trylock(&mutex->plain) != 0)
        return false;
    struct ppi_seat *favoured = atomic_exchange(&mutex->favoured, NULL);
    if (favoured) {
        mutex->suspended = favoured;
        mutex->owes_fence = true;
    }
    /* The fence interrupts the process's other threads, so it waits until it may be of use. */
    if (mutex->suspended && mutex->owes_fence && !is_anyone_inside(mutex)) {
        waiter->ops->fence_all_threads();
        mutex->owes_fence = false;
    }
    if (!(mutex->suspended && mutex->owes_fence) && !is_anyone_inside(mutex))
        return true;
    pthread_mutex_unlock(&mutex->plain);
    return false;
}

void ppi_mutex_unlock_suspended(struct ppi_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->plain);
}

bool ppi_mutex_is_held_by_favour(const struct ppi_mutex *mutex)
{
    return is_inside(atomic_load_explicit(&mutex->favoured, memory_order_acquire));
}
