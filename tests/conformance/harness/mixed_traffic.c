/* Sends and checks the traffic that mixed_traffic.h describes. */
#include "mixed_traffic.h"

static pp_action echo;

static int next_rank(void)
{
    return (rank + 1) % ranks;
}

static size_t size_on(size_t path)
{
    return is_small && path == 2 ? 260 * KIB : size_by_path[path];
}

HANDLER(send_back)
{
    ok(pp_reply(lane, parcel, parcel->data, parcel->size));
}

HANDLER(check_echo)
{
    const size_t path = (*(size_t *)user)++;
    ok(parcel->status);
    assert_int_equal(parcel->size, size_on(path));
    check_pattern(parcel->data, parcel->size, path);
}

SIGNAL(count_signal)
{
    ++*(int *)user;
}

void start_for_mixed_traffic(void)
{
    echo = action_named("mixed traffic's echo", send_back);
    start_linked();
}

static void send_and_call(uint8_t *bytes, void (*meanwhile)(void))
{
    for (size_t path = 0; path < COUNT_OF(size_by_path); path++)
        post_chunk(port, next_rank(), size_on(path));
    meanwhile();
    for (size_t path = 0, replies = 0; path < COUNT_OF(size_by_path); path++) {
        fill_pattern(bytes, size_on(path), path);
        ok(pp_call(port, next_rank(), echo, bytes, size_on(path), -1, check_echo, &replies, NULL));
        await(replies > path);
    }
}

/* The region opens with a counter. */
static void access_memory(struct region *region, enum memory memory, uint8_t *bytes,
                          void (*meanwhile)(void))
{
    static int signals;
    uint64_t previous;
    signals = 0;
    open_region(region, memory, 8 + size_on(2), PP_READ | PP_WRITE, count_signal, &signals);
    const pp_remote *remote = &region->of[next_rank()];
    for (size_t path = 0; path < COUNT_OF(size_by_path); path++) {
        int done = 0;
        fill_pattern(bytes, size_on(path), path);
        insist(port, pp_put(port, remote, 8, bytes, size_on(path), counting(&done)));
        if (path == 2)
            meanwhile();
        await(done == 1);
        memset(bytes, 0, size_on(path));
        ok(get_now(remote, 8, bytes, size_on(path)));
        check_pattern(bytes, size_on(path), path);
    }
    ok(atomic_now(remote, 0, PP_ATOMIC_ADD, 7, 0, &previous));
    ok(signal_now(remote, 8, bytes, 100, 1));
    ok(pp_quiesce(port));
    assert_int_equal(signals, 1);
    assert_int_equal(*(uint64_t *)(void *)region->data, 7);
    check_pattern(region->data + 8, size_on(2), 2);
}

static void do_nothing(void)
{
}

uint64_t run_mixed_traffic(void (*meanwhile)(void))
{
    static uint64_t runs;
    uint8_t *bytes = allocate(size_on(2));
    meanwhile = meanwhile ? meanwhile : do_nothing;
    send_and_call(bytes, meanwhile);
    struct region regions[2];
    access_memory(&regions[0], FROM_MALLOC, bytes, meanwhile);
    access_memory(&regions[1], FROM_PP_ALLOC, bytes, meanwhile);
    free(bytes);

    int64_t sum = rank;
    ok(pp_allreduce(port, &sum, 1, PP_INT64, PP_SUM));
    assert_int_equal(sum, ranks * last / 2);
    assert_int_equal(traffic->handled, ++runs * COUNT_OF(size_by_path));
    const uint64_t failovers = counter("failovers");
    close_region(&regions[0]);
    close_region(&regions[1]);
    ok(pp_barrier(port));
    return failovers;
}
