/* What a rank may use: memory under a flood, and processor time while it waits. Time is counted as
 * the processor's, which other programs on the machine do not add to. */
#include <sched.h>
#include <signal.h>

#include "harness/harness.h"
#include "system/clock.h"

static size_t peak_memory(void)
{
    return kernel_figure("/proc/self/status", "VmHWM:");
}

static uint64_t processor_microseconds(void)
{
    return ppi_clock_read(CLOCK_PROCESS_CPUTIME_ID) / PPI_MICROSECOND;
}

/* ---- Memory ---- */

/* rxm's pools grow by 17 MiB at a time, whenever they first run short. */
static size_t rxm_pools(size_t count)
{
    return strstr(provider, "ofi_rxm") ? count * 18 * MIB : 0;
}

static uint64_t parcels_between_pauses;

HANDLER(handle_slowly)
{
    if (traffic->handled == 1)
        pause_ms(300);
    if (traffic->handled % parcels_between_pauses == 0)
        pause_ms(1);
}

/* Each sender sends more than the limit, so that no rank could hold what one of them sends. */
TEST(flood_of_small_parcels_keeps_every_rank_under_64_mib, .ranks = UP_TO(16))
{
    const uint64_t size = 500, each = (is_small ? MIB / 2 : 80 * MIB) / size;
    parcels_between_pauses = 10000;
    traffic->then = handle_slowly;
    start();
    for (uint64_t i = 0; (rank > 0 || ranks == 1) && i < each; i++)
        send_numbered(port, 0, size);
    close_port();
    if (rank == 0)
        assert_int_equal(traffic->next_from[last], each);
    assert_in_range(peak_memory(), 0, 64 * MIB + rxm_pools(2));
}

static double last_handled_at;
static size_t standstills;

/* After each 200 ms in which its holders stand still, one parcel may pass the budget. */
HANDLER(handle_slowly_and_count_stalls)
{
    if (last_handled_at > 0)
        standstills += (size_t)((seconds_now() - last_handled_at) / 0.2);
    handle_slowly(lane, parcel, user);
    last_handled_at = seconds_now();
}

TEST(flood_of_large_parcels_keeps_the_receiver_within_its_budget, .ranks = 16,
     .settings = "receive_budget=24M qps_per_peer=1") /* Each queue pair takes memory too. */
{
    const size_t slack = 8 * MIB; /* For the links' own buffers. */
    parcels_between_pauses = 1;
    traffic->then = handle_slowly_and_count_stalls;
    start_linked();
    const size_t before = peak_memory();
    for (int i = 0; rank > 0 && i < SCALED(6); i++)
        post_chunk(port, 0, 6 * MIB);
    /* A sender that is still filling its parcels looks stopped, and others would pass the budget.
     */
    meet();
    last_handled_at = seconds_now();
    ok(pp_quiesce(port));
    if (rank == 0) {
        assert_int_equal(traffic->handled, 15 * SCALED(6));
        assert_in_range(peak_memory() - before, 6 * MIB, (24 + 6 * standstills) * MIB + slack);
    }
}

static pp_action nap;

HANDLER(nap_again)
{
    pause_ms(1);
    if (shared[0] == 0)
        ok(pp_send(lane, rank, nap, NULL, 0));
}

static void run_large_collectives_past_a_slow_rank(void)
{
    const size_t size = 48 * MIB;
    uint8_t *data = memset(allocate(size), 1, size);
    nap = action_named("nap", nap_again);
    start_linked();
    const size_t before = peak_memory();
    const uint64_t links_before = counter("links");
    if (rank == 1)
        ok(pp_send(port, rank, nap, NULL, 0));
    ok(pp_broadcast(port, 0, data, size));
    ok(pp_allgather(port, data, data, size / 3));
    ok(pp_allreduce(port, data, size / 8, PP_UINT64, PP_SUM));
    shared[0] = 1;
    /* The first large transfer to a peer makes its other links, each with queues and buffers. */
    const size_t for_links = (counter("links") - links_before) * 512 * KIB;
    assert_in_range(peak_memory() - before, 0, 12 * MIB + for_links + rxm_pools(1));
    assert_int_equal(data[size - 1], 3);
    free(data);
}

TEST(large_collectives_need_little_memory_of_their_own, .ranks = 3)
{
    run_large_collectives_past_a_slow_rank();
}

TEST(large_collectives_need_little_memory_even_if_all_is_eager, .ranks = 3,
     .settings = "rendezvous_threshold=1G")
{
    run_large_collectives_past_a_slow_rank();
}

HANDLER(keep_and_release)
{
    const pp_parcel *kept;
    ok(pp_keep(lane, parcel, &kept));
    pp_release(lane, kept);
}

TEST(released_parcels_give_their_memory_back, .ranks = UP_TO(2))
{
    traffic->then = keep_and_release;
    start();
    for (size_t path = 0; rank == 0 && path < COUNT_OF(size_by_path); path++)
        for (size_t sent = 0; sent < (is_small ? 3 : 100) * MIB; sent += size_by_path[path] + 64) {
            send_numbered(port, last, size_by_path[path]);
            if (ranks == 1)
                pp_progress(port);
        }
    close_port();
    assert_in_range(peak_memory(), 0, 64 * MIB + rxm_pools(2));
}

/* ---- Processor time ---- */

TEST(idle_wait_uses_under_1_percent_of_a_core, .ranks = UP_TO(3))
{
    start_linked();
    const uint64_t before = processor_microseconds();
    fails(PP_ERR_TIMEOUT, "", pp_wait(port, 1000));
    assert_in_range(processor_microseconds() - before, 0, SLOWED(10000));
    meet();
}

TEST(calls_that_block_sleep_too, .ranks = 4, .settings = SMALLEST_QUEUES)
{
    start_linked();
    const uint64_t before = processor_microseconds();
    if (rank == 0)
        pause_ms(1000);
    if (rank == 1)
        send_numbered(port, 0, size_by_path[2]);
    for (int i = 0; rank == 2 && i < 10; i++)
        send_numbered(port, 0, FRAME_BODY);
    ok(pp_quiesce(port));
    assert_in_range(processor_microseconds() - before, 0, is_small ? 500000 : 100000);
}

static void use_two_cores(void)
{
    cpu_set_t cores;
    assert_int_equal(sched_getaffinity(0, sizeof cores, &cores), 0);
    for (size_t core = 0; CPU_COUNT(&cores) > 2; core++)
        CPU_CLR(core, &cores);
    assert_int_equal(sched_setaffinity(0, sizeof cores, &cores), 0);
}

TEST(eight_ranks_on_two_cores_pass_1000_barriers_in_3_seconds, .ranks = 8)
{
    use_two_cores();
    start();
    const uint64_t before = processor_microseconds();
    for (int i = 0; i < SCALED(1000); i++)
        ok(pp_barrier(port));
    shared[0] += (long)(processor_microseconds() - before);
    meet_making_progress();
    assert_in_range(shared[0] / 2, 1, SLOWED(SCALED(3000000)));
}

/* ---- What belongs to the program ---- */

TEST(library_installs_no_signal_handler, .ranks = UP_TO(2))
{
    start_linked();
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;
        assert_int_equal(sigaction(number, NULL, &action), 0);
        if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            fail_msg("there is a handler for \"%s\"", strsignal(number));
    }
}
