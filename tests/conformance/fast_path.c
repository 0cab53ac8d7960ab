/* Small parcels need no allocation and no lock. This file replaces libc's functions for both, in
 * the whole suite, with ones that can note their callers. */
#include <dlfcn.h>
#include <errno.h>

#include "harness/harness.h"

struct call {
    const char *function;
    void *caller;
    size_t count;
};

static _Thread_local bool watching;
static struct call calls[256];
static size_t call_count;

static void note_call(const char *function, void *caller)
{
    if (!watching)
        return;
    for (size_t i = 0; i < call_count; i++)
        if (calls[i].caller == caller) {
            calls[i].count++;
            return;
        }
    if (call_count == COUNT_OF(calls))
        abort();
    calls[call_count++] = (struct call){function, caller, 1};
}

#define WATCH(type, name, parameters, arguments)                             \
    type name parameters                                                     \
    {                                                                        \
        static _Atomic(void *) original;                                     \
        if (!original)                                                       \
            original = dlsym(RTLD_NEXT, #name);                              \
        __typeof__(name) *call = __extension__(__typeof__(name) *) original; \
        type result = call arguments;                                        \
        if ((uintptr_t)result != EBUSY)                                      \
            note_call(#name, __builtin_return_address(0));                   \
        return result;                                                       \
    }

WATCH(void *, malloc, (size_t size), (size))
WATCH(void *, calloc, (size_t nmemb, size_t size), (nmemb, size))
WATCH(void *, realloc, (void *ptr, size_t size), (ptr, size))
WATCH(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WATCH(int, posix_memalign, (void **memptr, size_t alignment, size_t size),
      (memptr, alignment, size))
WATCH(int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))
WATCH(int, pthread_mutex_trylock, (pthread_mutex_t * mutex), (mutex))
WATCH(int, pthread_spin_lock, (pthread_spinlock_t * lock), (lock))
WATCH(int, pthread_rwlock_rdlock, (pthread_rwlock_t * rwlock), (rwlock))
WATCH(int, pthread_rwlock_wrlock, (pthread_rwlock_t * rwlock), (rwlock))

static bool may_have_trimmed;

/* A lane frees its spare frames once a peer that acknowledges frames has been idle for a while. */
static void note_traffic(void)
{
    may_have_trimmed = ranks > 1 && strcmp(provider, "shm") != 0 && has_stood_still();
}

/* Runs `work`, and describes a call that it made, or returns "". Those of libfabric and of
 * rdma-core are not ours. After each check by the background thread, the program may take the
 * lane's mutex once. */
static const char *first_call_in(void (*work)(void))
{
    static char description[512];
    const size_t switches_before = background_switches();
    call_count = 0;
    watching = true;
    work();
    watching = false;
    size_t excused = switches_before ? 2 * (background_switches() - switches_before + 1) : 0;
    for (size_t i = 0; i < call_count; i++) {
        Dl_info from;
        assert_true(dladdr(calls[i].caller, &from));
        if (strstr(from.dli_fname, "libfabric") || strstr(basename(from.dli_fname), "rdma"))
            continue;
        if (may_have_trimmed && !strstr(calls[i].function, "lock"))
            continue;
        if (strstr(calls[i].function, "mutex") && calls[i].count <= excused) {
            excused -= calls[i].count;
            continue;
        }
        snprintf(description, sizeof description, "%s from %s+%#tx", calls[i].function,
                 from.dli_fname, (char *)calls[i].caller - (char *)from.dli_fbase);
        return description;
    }
    return "";
}

static void register_an_action(void)
{
    action_named("any", NULL);
}

static void take_a_lock(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

TEST(watch_sees_allocations_and_locks, .ranks = 1)
{
    assert_non_null(strstr(first_call_in(register_an_action), "alloc from"));
    assert_non_null(strstr(first_call_in(take_a_lock), "pthread_mutex_lock from"));
}

static pp_action ask, reply, answer;
static int replies, done;

HANDLER(send_reply)
{
    ok(pp_send(lane, parcel->source, reply, parcel->data, parcel->size));
}

HANDLER(answer_call)
{
    note_traffic();
    ok(pp_reply(lane, parcel, parcel->data, parcel->size));
}

/* Single parcels and bursts, sent, posted and called, from the program and from handlers. */
static void exchange_small_parcels(void)
{
    static const char body[FRAME_BODY];
    for (int round = 0; rank == 0 && round < SCALED(1000); round++) {
        const int burst = round % 2 ? 1 : 64, expected = replies + burst + 2;
        ok(pp_post(port, last, ask, body, 8, &(pp_chunk){body, 100}, 1, counting(&done)));
        ok(pp_call(port, last, answer, body, 8, round % 3 ? -1 : 600000, count_into, &replies,
                   NULL));
        for (int i = 0; i < burst; i++)
            ok(pp_send(port, last, ask, body, burst > 1 ? 8 : (size_t)round * 4));
        await(replies == expected);
        note_traffic();
    }
    meet_making_progress();
}

/* How many frames a round holds at once depends on timing, but it is at most one a parcel. A
 * handler that sends three times that many leaves the pools with more than any round can need. */
HANDLER(fill_pools)
{
    static const char body[FRAME_BODY];
    note_traffic();
    for (int i = 0; i < 200; i++) {
        ok(pp_send(lane, rank, reply, body, sizeof body));
        ok(pp_send(lane, last - rank, reply, body, sizeof body));
    }
}

static void check_small_parcels(void)
{
    pp_action fill = action_named("fill", fill_pools);
    ask = action_named("ask", send_reply);
    answer = action_named("answer", answer_call);
    ok(pp_register(port, "reply", count_into, &replies, &reply));
    start_linked();
    /* Pools may fill on first use. */
    ok(pp_send(port, rank, fill, NULL, 0));
    ok(pp_quiesce(port));
    exchange_small_parcels();
    assert_string_equal(first_call_in(exchange_small_parcels), "");
}

/* In a window this small no frame grows, so fill_pools leaves the size that a round needs. */
#define PLAIN_FRAMES "credit_window=32K"

TEST(small_parcels_need_no_allocation_and_no_lock, .ranks = UP_TO(2), .settings = PLAIN_FRAMES)
{
    check_small_parcels();
}

TEST(small_parcels_need_no_lock_beside_other_lanes, .ranks = UP_TO(2),
     .settings = PLAIN_FRAMES " lanes=2")
{
    check_small_parcels();
}

/* The pauses let the receiver fall asleep before each parcel. */
static void wake_the_receiver(void)
{
    enum { WAKE_UPS = 30 };
    for (int i = 0; rank == 0 && i < WAKE_UPS; i++) {
        pause_ms(3);
        ok(pp_send(port, last, reply, NULL, 0));
    }
    await(rank == 0 || replies == WAKE_UPS);
    replies = 0;
    meet_making_progress();
}

TEST(waking_needs_no_allocation_and_no_lock, .ranks = 2, .provider = "shm")
{
    ok(pp_register(port, "reply", count_into, &replies, &reply));
    start_linked();
    wake_the_receiver();
    assert_string_equal(first_call_in(wake_the_receiver), "");
}
