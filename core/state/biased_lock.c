/* The slow paths of the biased lock: waiting, and granting, suspending and revoking the bias. */
#include "core/state/biased_lock.h"

#include <sched.h>
#include <stdlib.h>

/* A thread gains the bias by taking the mutex MIN_STREAK times in a row. A revocation costs some
 * hundred mutex operations, so each revocation doubles the streak that is needed. Threads that
 * take turns soon stop paying for revocations. */
enum { MIN_STREAK = 64, MAX_STREAK = 1 << 18 };
enum { SPINS = 256, YIELDS = 4 };

void ppi_biased_lock_init(struct ppi_biased_lock *lock)
{
    *lock = (struct ppi_biased_lock){.streak_for_bias = MIN_STREAK};
    pthread_mutex_init(&lock->mutex, NULL);
}

void ppi_biased_lock_destroy(struct ppi_biased_lock *lock)
{
    for (struct ppi_thread_slot *slot; (slot = lock->slots);) {
        lock->slots = slot->next;
        free(slot);
    }
    pthread_mutex_destroy(&lock->mutex);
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
    /* Acquire pairs with ppi_biased_lock_leave: the caller goes on to use what the lock guards. */
    return slot && atomic_load_explicit(&slot->is_inside, memory_order_acquire);
}

/* Revokes another thread's bias, or resumes this thread's suspended bias. The caller holds the
 * mutex. Returns false while the thread that lost the bias is still inside. */
static bool try_revoke_bias(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    struct ppi_thread_slot *biased = lock->suspended;
    lock->suspended = NULL;
    if (biased && biased->thread == ppi_this_thread()) {
        /* Release, because other threads read the slot without the mutex. */
        atomic_store_explicit(&lock->biased, biased, memory_order_release);
        return true;
    }
    if (!biased)
        biased = atomic_load_explicit(&lock->biased, memory_order_relaxed);
    if (biased) {
        /* The barrier pairs with the compiler barrier in ppi_biased_lock_enter. After it, the
         * biased thread either sees NULL, or its `is_inside` is visible here. */
        atomic_store(&lock->biased, NULL);
        waiter->ops->fence_all_threads();
        lock->leaving = biased;
        lock->streak_for_bias = (unsigned)ppi_min(2 * lock->streak_for_bias, MAX_STREAK);
    }
    if (is_inside(lock->leaving))
        return false;
    lock->leaving = NULL;
    return true;
}

static void note_acquisition(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    assert(!lock->leaving && !lock->suspended);
    lock->entered = NULL;
    if (lock->last_thread != ppi_this_thread()) {
        lock->last_thread = ppi_this_thread();
        lock->handovers++;
        lock->streak = 0;
    }
    if (++lock->streak < lock->streak_for_bias || !waiter->can_fence)
        return;
    lock->streak = 0;
    /* Release publishes the new slot, since other threads read its `thread` without the mutex. */
    atomic_store_explicit(&lock->biased, ppi_biased_lock_slot(lock), memory_order_release);
}

bool ppi_biased_lock_try_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    if (pthread_mutex_trylock(&lock->mutex) != 0)
        return false;
    if (!try_revoke_bias(lock, waiter)) {
        pthread_mutex_unlock(&lock->mutex);
        return false;
    }
    note_acquisition(lock, waiter);
    return true;
}

static void lock_mutex(struct ppi_biased_lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex) == 0)
        return;
    atomic_fetch_add_explicit(&lock->wanted, 1, memory_order_relaxed);
    bool is_held = false;
    for (unsigned steps = 0; !is_held && steps < SPINS; ppi_back_off(&steps))
        is_held = pthread_mutex_trylock(&lock->mutex) == 0;
    if (!is_held)
        pthread_mutex_lock(&lock->mutex);
    atomic_fetch_sub_explicit(&lock->wanted, 1, memory_order_relaxed);
}

void ppi_biased_lock_take_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    lock_mutex(lock);
    for (unsigned steps = 0; !try_revoke_bias(lock, waiter);)
        ppi_back_off(&steps);
    note_acquisition(lock, waiter);
}

void ppi_biased_lock_take_sole_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    lock_mutex(lock);
    lock->suspended = NULL;
    /* The mutex orders both stores for the background thread, which takes it to read them. */
    if (waiter->can_fence)
        atomic_store_explicit(&lock->biased, &lock->sole, memory_order_release);
    atomic_store_explicit(&lock->sole.is_inside, true, memory_order_relaxed);
    pthread_mutex_unlock(&lock->mutex);
}

static bool is_anyone_inside(const struct ppi_biased_lock *lock)
{
    return is_inside(&lock->sole) || is_inside(lock->suspended) || is_inside(lock->leaving);
}

bool ppi_biased_lock_try_suspending(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter)
{
    if (pthread_mutex_trylock(&lock->mutex) != 0)
        return false;
    struct ppi_thread_slot *biased = atomic_exchange(&lock->biased, NULL);
    if (biased) {
        lock->suspended = biased;
        lock->needs_barrier = true;
    }
    /* The barrier interrupts every other thread, so it is put off until the attempt can succeed. It
     * pairs with the compiler barrier in ppi_biased_lock_enter, as in a revocation. */
    if (lock->suspended && lock->needs_barrier && !is_anyone_inside(lock)) {
        waiter->ops->fence_all_threads();
        lock->needs_barrier = false;
    }
    if (!(lock->suspended && lock->needs_barrier) && !is_anyone_inside(lock))
        return true;
    pthread_mutex_unlock(&lock->mutex);
    return false;
}

void ppi_biased_lock_release_suspended(struct ppi_biased_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

bool ppi_biased_lock_is_held_by_bias(const struct ppi_biased_lock *lock)
{
    /* Acquire pairs with the release that published the slot. */
    return is_inside(atomic_load_explicit(&lock->biased, memory_order_acquire));
}

bool ppi_biased_lock_is_held(struct ppi_biased_lock *lock)
{
    if (is_inside(&lock->sole) || is_inside(lock->entered) ||
        pthread_mutex_trylock(&lock->mutex) != 0)
        return true;
    pthread_mutex_unlock(&lock->mutex);
    return false;
}
