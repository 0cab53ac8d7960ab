/* A mutex that favours the thread that keeps taking it: that one gets in with plain stores.
 *
 * Any other thread takes a plain mutex, and pays for a fence on every processor to end the favour.
 * It is not recursive, and is never held across a sleep or the program's code.
 *
 * A lane that is not shared has one user at a time besides the background thread. That user always
 * takes the seat `sole`, whichever thread it is. The background thread only suspends a favour: the
 * favoured thread gets it back the next time that it takes the plain mutex. */
#ifndef PPI_BIASED_LOCK_H
#define PPI_BIASED_LOCK_H

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/bytes.h"
#include "core/interfaces/waiter.h"

/* One thread's place at a mutex. A thread that has lost the favour may not know so yet, and still
 * write its flag: that is why each has its own, for as long as the mutex lasts. */
struct ppi_thread_slot {
    const void *thread;
    atomic_bool is_inside;
    struct ppi_thread_slot *next;

    /* listen.c: how many of the lane's the thread has been told of. */
    uint64_t events_seen, wakes_seen;
    bool has_waited;
};

struct ppi_biased_lock {
    _Atomic(struct ppi_thread_slot *) biased;
    struct ppi_thread_slot *entered; /* The holder's seat, if it came in by favour. */
    struct ppi_thread_slot sole;
    struct ppi_thread_slot *slots;
    atomic_uint wanted; /* By how many threads that wait for it. */

    pthread_mutex_t plain;             /* It guards the rest. */
    struct ppi_thread_slot *leaving;   /* Lost the favour, and may still be inside. */
    struct ppi_thread_slot *suspended; /* Its favour is suspended, and it may still be inside. */
    bool owes_fence;                   /* No fence has followed that suspension yet. */
    const void *last_thread;
    unsigned handovers; /* From one thread to another. */
    unsigned streak, streak_for_bias;
};

/* Differs between any two threads that are alive. */
static inline const void *ppi_this_thread(void)
{
#if defined(__x86_64__) && __GNUC__ >= 11 || defined(__aarch64__)
    return __builtin_thread_pointer();
#else
    return (const void *)pthread_self();
#endif
}

void ppi_biased_lock_init(struct ppi_biased_lock *lock);
void ppi_biased_lock_destroy(struct ppi_biased_lock *lock);
/* Unlocks it and ends any favour, while no other thread can be using it. */
void ppi_biased_lock_reset(struct ppi_biased_lock *lock);

/* For the holder. Made on first use, and NULL if memory has run out. */
struct ppi_thread_slot *ppi_biased_lock_slot(struct ppi_biased_lock *lock);

static inline void ppi_biased_lock_leave(struct ppi_thread_slot *slot)
{
    /* Release: whoever waits for this must see what was done inside. */
    atomic_store_explicit(&slot->is_inside, false, memory_order_release);
}

/* Takes the mutex if this thread is favoured, and returns the seat for ppi_biased_lock_leave. */
static inline struct ppi_thread_slot *ppi_biased_lock_enter(struct ppi_biased_lock *lock)
{
    struct ppi_thread_slot *slot = atomic_load_explicit(&lock->biased, memory_order_acquire);
    if (PPI_UNLIKELY(!slot || slot->thread != ppi_this_thread()))
        return NULL;
    /* Acquire: the seat may be that of a thread that ended, whose identity this one reuses. */
    assert(!atomic_load_explicit(&slot->is_inside, memory_order_acquire));
    atomic_store_explicit(&slot->is_inside, true, memory_order_relaxed);
    /* Whoever ends the favour does the opposite, with a fence that acts on this processor too. So
     * either it sees the flag, or the load below sees the end. */
    atomic_signal_fence(memory_order_seq_cst);
    if (PPI_LIKELY(atomic_load_explicit(&lock->biased, memory_order_relaxed) == slot))
        return slot;
    ppi_biased_lock_leave(slot);
    return NULL;
}

/* The same, for ppi_biased_lock_release. */
static inline bool ppi_biased_lock_take(struct ppi_biased_lock *lock)
{
    struct ppi_thread_slot *slot = ppi_biased_lock_enter(lock);
    if (slot)
        lock->entered = slot;
    return slot != NULL;
}

/* For a thread that ppi_biased_lock_take turned away. */
void ppi_biased_lock_take_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter);
bool ppi_biased_lock_try_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter);

static inline void ppi_biased_lock_release(struct ppi_biased_lock *lock)
{
    if (PPI_LIKELY(lock->entered))
        ppi_biased_lock_leave(lock->entered);
    else
        pthread_mutex_unlock(&lock->plain);
}

/* ---- For the one user of a lane that is not shared. ppi_biased_lock_leave(&mutex->sole) unlocks.
 * ----
 */

/* False if the favour is suspended, or was never given. The fence is as in ppi_biased_lock_enter.
 */
static inline bool ppi_biased_lock_enter_sole(struct ppi_biased_lock *lock)
{
    atomic_store_explicit(&lock->sole.is_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (PPI_LIKELY(atomic_load_explicit(&lock->biased, memory_order_relaxed)))
        return true;
    ppi_biased_lock_leave(&lock->sole);
    return false;
}

/* After that has failed. Gives the favour, if the system has the fence that suspends it. */
void ppi_biased_lock_take_sole_slowly(struct ppi_biased_lock *lock,
                                      const struct ppi_waiter *waiter);

/* ---- For the background thread ---- */

/* False at once if a thread is inside. The favour stays suspended either way, so the next lock is a
 * plain one. */
bool ppi_biased_lock_try_suspending(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter);
void ppi_biased_lock_release_suspended(struct ppi_biased_lock *lock);
/* Needs no lock, and may be out of date. */
bool ppi_biased_lock_is_held_by_bias(const struct ppi_biased_lock *lock);

/* One step of waiting for another thread: the first ones spin, and later ones give up the
 * processor. `steps` starts at 0. False once the wait is no longer a short one. */
bool ppi_back_off(unsigned *steps);

/* For assertions: whether some thread holds the lock. */
bool ppi_biased_lock_is_held(struct ppi_biased_lock *lock);

#endif
