/*
 * Biased locking with membarrier: an asymmetric form of Dekker's algorithm.
 *
 * The lock is biased to the thread that keeps taking it, and that thread enters with plain loads
 * and stores. A thread is "inside" while it holds the lock in that way. Any other thread takes a
 * mutex and revokes the bias, which costs a memory barrier on every processor. The lock is not
 * recursive, and is never held across a sleep or a callback.
 *
 * A lane that is not shared has one user at a time besides the background thread. That user always
 * takes the slot `sole`, whichever thread it is. The background thread only suspends a bias: the
 * biased thread gets the bias back when it next takes the mutex.
 */
#pragma once

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/bytes.h"
#include "core/interfaces/waiter.h"

/* One thread's state at one lock. A thread may still write `is_inside` before it notices that it
 * has lost the bias, so each thread has its own slot, which lasts as long as the lock. */
struct ppi_thread_slot {
    const void *thread;
    atomic_bool is_inside;
    struct ppi_thread_slot *next;

    /* For core/engine/events.c: the lane's counts when this thread last learned of them. */
    uint64_t events_seen, wakes_seen;
    bool has_waited;
};

struct ppi_biased_lock {
    _Atomic(struct ppi_thread_slot *) biased;
    struct ppi_thread_slot *entered; /* The holder's slot if it entered by the bias, or NULL. */
    struct ppi_thread_slot sole;
    struct ppi_thread_slot *slots;
    atomic_uint wanted; /* The number of threads that are waiting for the lock. */

    pthread_mutex_t mutex;             /* Guards the members below. */
    struct ppi_thread_slot *leaving;   /* Has lost the bias, and may still be inside. */
    struct ppi_thread_slot *suspended; /* Its bias is suspended, and it may still be inside. */
    bool needs_barrier;                /* No barrier has followed that suspension yet. */
    const void *last_thread;
    unsigned handovers; /* How often the mutex has passed from one thread to another. */
    unsigned streak, streak_for_bias;
};

/* Returns a value that differs between any two living threads. */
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
/* Unlocks the lock and ends any bias. No other thread may be using the lock. */
void ppi_biased_lock_reset(struct ppi_biased_lock *lock);

/* Returns the holder's slot, which is made on first use, or NULL if memory has run out. */
struct ppi_thread_slot *ppi_biased_lock_slot(struct ppi_biased_lock *lock);

static inline void ppi_biased_lock_leave(struct ppi_thread_slot *slot)
{
    /* Release pairs with the acquire in a revocation, whose thread must see this thread's work. */
    atomic_store_explicit(&slot->is_inside, false, memory_order_release);
}

/* Takes the lock if it is biased to this thread, and returns the slot for ppi_biased_lock_leave.
 * Otherwise returns NULL. */
static inline struct ppi_thread_slot *ppi_biased_lock_enter(struct ppi_biased_lock *lock)
{
    /* Acquire pairs with the release that published the slot, whose `thread` is read next. */
    struct ppi_thread_slot *slot = atomic_load_explicit(&lock->biased, memory_order_acquire);
    if (PPI_UNLIKELY(!slot || slot->thread != ppi_this_thread()))
        return NULL;
    /* Acquire, because the slot may be that of an ended thread whose identity this one reuses. */
    assert(!atomic_load_explicit(&slot->is_inside, memory_order_acquire));
    atomic_store_explicit(&slot->is_inside, true, memory_order_relaxed);
    /* The store above must precede the load below. A revoking thread clears `biased`, runs a
     * barrier on every processor, and then reads `is_inside`, so a compiler barrier is enough here:
     * either that thread sees the flag, or this thread sees the revocation. */
    atomic_signal_fence(memory_order_seq_cst);
    if (PPI_LIKELY(atomic_load_explicit(&lock->biased, memory_order_relaxed) == slot))
        return slot;
    ppi_biased_lock_leave(slot);
    return NULL;
}

/* Like ppi_biased_lock_enter, but the holder unlocks with ppi_biased_lock_release. */
static inline bool ppi_biased_lock_take(struct ppi_biased_lock *lock)
{
    struct ppi_thread_slot *slot = ppi_biased_lock_enter(lock);
    if (slot)
        lock->entered = slot;
    return slot != NULL;
}

/* The slow paths, for when ppi_biased_lock_take has failed. ppi_biased_lock_try_slowly never
 * waits. */
void ppi_biased_lock_take_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter);
bool ppi_biased_lock_try_slowly(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter);

static inline void ppi_biased_lock_release(struct ppi_biased_lock *lock)
{
    if (PPI_LIKELY(lock->entered))
        ppi_biased_lock_leave(lock->entered);
    else
        pthread_mutex_unlock(&lock->mutex);
}

/* ---- For the one user of an unshared lane, who unlocks by leaving the slot `sole` ---- */

/* Returns false if the bias is suspended, or was never granted. The compiler barrier has the same
 * reason as in ppi_biased_lock_enter. */
static inline bool ppi_biased_lock_enter_sole(struct ppi_biased_lock *lock)
{
    atomic_store_explicit(&lock->sole.is_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (PPI_LIKELY(atomic_load_explicit(&lock->biased, memory_order_relaxed)))
        return true;
    ppi_biased_lock_leave(&lock->sole);
    return false;
}

/* The slow path of ppi_biased_lock_enter_sole. It grants the bias if the system has membarrier. */
void ppi_biased_lock_take_sole_slowly(struct ppi_biased_lock *lock,
                                      const struct ppi_waiter *waiter);

/* ---- For the background thread ---- */

/* Takes the lock, or returns false at once if a thread is inside. Either way the bias stays
 * suspended, so the program next takes the slow path. */
bool ppi_biased_lock_try_suspending(struct ppi_biased_lock *lock, const struct ppi_waiter *waiter);
void ppi_biased_lock_release_suspended(struct ppi_biased_lock *lock);
/* Needs no lock, so the answer may be out of date. */
bool ppi_biased_lock_is_held_by_bias(const struct ppi_biased_lock *lock);

/* One step of waiting for another thread: early steps spin, and later steps yield the processor.
 * `*steps` starts at 0. Returns false once the wait is no longer short. */
bool ppi_back_off(unsigned *steps);

/* For assertions: whether some thread holds the lock. */
bool ppi_biased_lock_is_held(struct ppi_biased_lock *lock);
