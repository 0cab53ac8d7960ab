/* The slow side of the mutex: waiting for it, and giving and ending the favour. */
#include "core/state/biased_lock.h"

#include <sched.h>
#include <stdlib.h>

/* Ending a favour costs as much as some hundred plain locks. So each time that it must be ended it
 * gets harder to earn, and threads that take turns soon stop paying. */
enum { FIRST_STREAK = 64, LONGEST_STREAK = 1 << 18 };
enum { SPINS = 256, YIELDS = 4 };

void ppi_biased_lock_init(struct ppi_biased_lock *lock)
{
    *lock = (struct ppi_biased_lock){.streak_for_bias = FIRST_STREAK};
    pthread_mutex_init(&lock->plain, NULL);
}

void ppi_biased_lock_destroy(struct ppi_biased_lock *lock)
{
    for (struct ppi_thread_slot *slot; (slot = lock->slots);) {
        lock->slots = slot->next;
        free(slot);
    }
    pthread_mutex_destroy(&lock->plain);
}

void ppi_biased_lock_reset(struct ppi_biased_lock *lock)
{
    atomic_store(&lock->biased, NULL);
    ppi_biased_lock_leave(&lock->sole);
}

struct ppi_thread_slot *ppi_biased_lock_slot(struct ppi_biased_lock *lock)
{
    if (lock->entered)
        return lock->entered;
    const void *thread = ppi_this_thread();
    for (struct ppi_thread_slot *slot = lock->slots; slot; slot = slot->next)
        if (slot->thread == thread)
            return slot;
    struct ppi_thread_slot *slot = ppi_alloc_aligned(sizeof *slot);
    if (slot) {
        *slot = (struct ppi_thread_slot){.thread = thread, .next = lock->slots};
        lock->slots = slot;
    }
    return slot;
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

static bool is_inside(const struct ppi_thread_slot *slot)
{
    /* Acquire: a thread that finds the seat empty goes on to use what was done inside. */
    return slot && atomic_load_explicit(&slot->is_inside, memory_order_acquire);
}

/* With the plain mutex held: whether nobody is inside by favour, or can get in so. */
static bool has_ended_favour(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    struct ppi_thread_slot *biased = lock->suspended;
    lock->suspended = NULL;
    if (biased && biased->thread == ppi_this_thread()) {
        atomic_store_explicit(&lock->biased, biased, memory_order_release);
        return true;
    }
    if (!biased)
        biased = atomic_load_explicit(&lock->biased, memory_order_relaxed);
    if (biased) {
        atomic_store(&lock->biased, NULL);
        waiter->ops->fence_all_threads();
        lock->leaving = biased;
        lock->streak_for_bias = (unsigned)ppi_min(2 * lock->streak_for_bias, LONGEST_STREAK);
    }
    if (is_inside(lock->leaving))
        return false;
    lock->leaving = NULL;
    return true;
}

static void take_over(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    lock->entered = NULL;
    if (lock->last_thread != ppi_this_thread()) {
        lock->last_thread = ppi_this_thread();
        lock->handovers++;
        lock->streak = 0;
    }
    if (++lock->streak < lock->streak_for_bias || !waiter->can_fence)
        return;
    lock->streak = 0;
    /* Release: other threads read the seat, to learn that it is not theirs. */
    atomic_store_explicit(&lock->biased, ppi_biased_lock_slot(lock), memory_order_release);
}

bool ppi_biased_lock_try_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    if (pthread_mutex_trylock(&lock->plain) != 0)
        return false;
    if (!has_ended_favour(lock, waiter)) {
        pthread_mutex_unlock(&lock->plain);
        return false;
    }
    take_over(lock, waiter);
    return true;
}

static void lock_plain(struct ppi_biased_lock *lock)
{
    if (pthread_mutex_trylock(&lock->plain) == 0)
        return;
    atomic_fetch_add_explicit(&lock->wanted, 1, memory_order_relaxed);
    bool is_held = false;
    for (unsigned steps = 0; !is_held && steps < SPINS; ppi_back_off(&steps))
        is_held = pthread_mutex_trylock(&lock->plain) == 0;
    if (!is_held)
        pthread_mutex_lock(&lock->plain);
    atomic_fetch_sub_explicit(&lock->wanted, 1, memory_order_relaxed);
}

void ppi_biased_lock_take_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    lock_plain(lock);
    for (unsigned steps = 0; !has_ended_favour(lock, waiter);)
        ppi_back_off(&steps);
    take_over(lock, waiter);
}

void ppi_biased_lock_take_sole_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    lock_plain(lock);
    lock->suspended = NULL;
    if (waiter->can_fence)
        atomic_store_explicit(&lock->biased, &lock->sole, memory_order_release);
    atomic_store_explicit(&lock->sole.is_inside, true, memory_order_relaxed);
    pthread_mutex_unlock(&lock->plain);
}

static bool is_anyone_inside(const struct ppi_biased_lock *lock)
{
    return is_inside(&lock->sole) || is_inside(lock->suspended) || is_inside(lock->leaving);
}

bool ppi_biased_lock_try_suspending(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    if (pthread_mutex_trylock(&lock->plain) != 0)
        return false;
    struct ppi_thread_slot *biased = atomic_exchange(&lock->biased, NULL);
    if (biased) {
        lock->suspended = biased;
        lock->owes_fence = true;
    }
    /* The fence interrupts the process's other threads, so it waits until it may be of use. */
    if (lock->suspended && lock->owes_fence && !is_anyone_inside(lock)) {
        waiter->ops->fence_all_threads();
        lock->owes_fence = false;
    }
    if (!(lock->suspended && lock->owes_fence) && !is_anyone_inside(lock))
        return true;
    pthread_mutex_unlock(&lock->plain);
    return false;
}

void ppi_biased_lock_release_suspended(struct ppi_biased_lock *lock)
{
    pthread_mutex_unlock(&lock->plain);
}

bool ppi_biased_lock_is_held_by_bias(const struct ppi_biased_lock *lock)
{
    return is_inside(atomic_load_explicit(&lock->biased, memory_order_acquire));
}

bool ppi_biased_lock_is_held(struct ppi_biased_lock *lock)
{
    if (is_inside(&lock->sole) || is_inside(lock->entered) ||
        pthread_mutex_trylock(&lock->plain) != 0)
        return true;
    pthread_mutex_unlock(&lock->plain);
    return false;
}
