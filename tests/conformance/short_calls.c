/* A call that never blocks does a bounded share of a large job, and leaves the rest for later.
 *
 * The memory that these tests move is untouched, so the page faults of this thread count the bytes
 * that a call has moved, however busy the host is and whatever other threads do. */
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "harness/region.h"
#include "system/clock.h"

#define SIZE (64 * MIB)
/* A mebibyte for each of two rails, and room for the first use of the library's own buffers. */
#define MOST_A_CALL (3 * MIB)

/* Other providers have the kernel fault in all the memory that they register. */
#define ON_EACH_PROVIDER(promise, count)                               \
    static void promise(void);                                         \
    TEST(promise##_on_self, .ranks = UP_TO(count), .provider = "self") \
    {                                                                  \
        promise();                                                     \
    }                                                                  \
    TEST(promise##_on_shm, .ranks = UP_TO(count), .provider = "shm")   \
    {                                                                  \
        promise();                                                     \
    }                                                                  \
    static void promise(void)

static size_t bytes_faulted(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_THREAD, &usage), 0);
    return (size_t)usage.ru_minflt * (size_t)getpagesize();
}

#define briefly(call)                                              \
    do {                                                           \
        const size_t before = (HERE(#call), bytes_faulted());      \
        call;                                                      \
        assert_in_range(bytes_faulted() - before, 0, MOST_A_CALL); \
    } while (0)

static void start_with_small_pages(void)
{
    assert_int_equal(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
    start_linked();
}

static uint8_t *untouched(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    return pages;
}

static void progress_briefly_until(const int *count, int wanted)
{
    while (*count < wanted)
        briefly(pp_progress(port));
}

static uint8_t *places[MAX_RANKS];

PLACER(place_by_source)
{
    chunks[0].data = places[parcel->source] = untouched(chunks[0].size);
    return PP_OK;
}

ON_EACH_PROVIDER(progress_moves_a_slice_of_the_parcels_of_many_senders, 4)
{
    int handled = 0, done = 0;
    pp_action action;
    ok(pp_register(port, "placed", count_into, &handled, &action));
    ok(pp_set_placer(port, action, place_by_source));
    start_with_small_pages();
    uint8_t *bytes = allocate(SIZE / 2);
    fill_pattern(bytes, SIZE / 2, (uint64_t)rank);
    meet_making_progress();
    briefly(
        ok(pp_post(port, 0, action, NULL, 0, &(pp_chunk){bytes, SIZE / 2}, 1, counting(&done))));
    progress_briefly_until(&handled, rank == 0 ? ranks : 0);
    progress_briefly_until(&done, 1);
    for (int source = 0; rank == 0 && source < ranks; source++)
        check_pattern(places[source], SIZE / 2, (uint64_t)source);
    free(bytes);
}

static pp_remote expose_at_last_rank(void *data)
{
    pp_remote remote = {0};
    if (rank == last)
        ok(pp_expose(port, data, SIZE, PP_READ | PP_WRITE, NULL, NULL, &remote));
    ok(pp_broadcast(port, last, &remote, sizeof remote));
    return remote;
}

static void access_briefly(void *data)
{
    const pp_remote remote = expose_at_last_rank(data);
    if (rank == 0) {
        uint8_t *from = allocate(SIZE), *to = untouched(SIZE);
        int done = 0;
        fill_pattern(from, SIZE, 1);
        ok(get_now(&remote, 0, to, 2 * FRAME_ACCESS));
        briefly(ok(pp_put(port, &remote, 0, from, SIZE, counting(&done))));
        progress_briefly_until(&done, 1);
        briefly(ok(pp_get(port, &remote, 0, to, SIZE, counting(&done))));
        progress_briefly_until(&done, 2);
        check_pattern(to, SIZE, 1);
        munmap(to, SIZE);
        free(from);
    }
    ok(pp_barrier(port));
}

ON_EACH_PROVIDER(put_and_get_copy_a_slice_in_each_call, 2)
{
    void *block;
    start_with_small_pages();
    ok(pp_alloc(port, SIZE, &block));
    access_briefly(block);
    access_briefly(untouched(SIZE));
}

ON_EACH_PROVIDER(sliced_get_goes_on_while_the_program_is_away, 2)
{
    start_with_small_pages();
    const pp_remote remote = expose_at_last_rank(memset(untouched(SIZE), 1, SIZE));
    if (rank == 0) {
        uint8_t *to = untouched(SIZE);
        ok(get_now(&remote, 0, to, 2 * FRAME_ACCESS));
        pause_ms(10); /* The background thread parks. */
        ok(pp_get(port, &remote, 0, to, SIZE, NO_DONE));
        while (HERE("await the last byte"), !((volatile uint8_t *)to)[SIZE - 1])
            pause_ms(1);
    }
    ok(pp_barrier(port));
}

/* A long body's last page is closed, so its copy stops there until another thread has been served.
 */
static uint8_t *closed_page;
static atomic_bool has_copy_stopped, is_other_served;
static pp_action measure;

static void wait_for_other_thread(UNUSED int signal)
{
    for (has_copy_stopped = true; !is_other_served;)
        sched_yield();
    mprotect(closed_page, (size_t)getpagesize(), PROT_READ);
}

HANDLER(reply_with_size)
{
    ok(pp_reply(lane, parcel, &parcel->size, sizeof parcel->size));
}

HANDLER(store_size)
{
    ok(parcel->status);
    *(atomic_size_t *)user = *(const size_t *)parcel->data;
}

THREAD(call_during_copy)
{
    atomic_size_t size = 0;
    while (!has_copy_stopped)
        pause_ms(1);
    ok(pp_call(port, last, measure, untouched(2 * MIB), 2 * MIB, -1, store_size, &size, NULL));
    await(size == 2 * MIB);
    is_other_served = true;
    return NULL;
}

TEST(copy_of_a_long_body_leaves_the_lane_to_other_threads, .ranks = UP_TO(2), .settings = MULTI)
{
    const size_t body_size = 4 * MIB;
    measure = action_named("measure", reply_with_size);
    start_linked();
    if (rank != 0)
        return;
    uint8_t *body = untouched(body_size);
    closed_page = body + body_size - getpagesize();
    assert_int_equal(mprotect(closed_page, (size_t)getpagesize(), PROT_NONE), 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = wait_for_other_thread}, NULL);
    const pthread_t other = spawn(call_during_copy, NULL);
    atomic_size_t size = 0;
    ok(pp_post_call(port, last, measure, body, body_size, NULL, 0, NO_DONE, -1, store_size, &size,
                    NULL));
    await(size == body_size);
    join(other);
}

static uint64_t thread_time(void)
{
    return ppi_clock_read(CLOCK_THREAD_CPUTIME_ID);
}

TEST(pp_free_leaves_large_memory_to_another_thread, .ranks = 1)
{
    void *block;
    ok(pp_alloc(port, 4 * SIZE, &block));
    const uint64_t began = thread_time();
    memset(block, 1, 4 * SIZE);
    const uint64_t filled = thread_time();
    pp_free(port, block);
    /* Freeing pages takes about a fifth as long as filling them. */
    assert_in_range(thread_time() - filled, 0, (filled - began) / 100);
    close_port();
    assert_in_range(kernel_figure("/proc/self/status", "RssShmem:"), 0, 4 * MIB);
}
