/* A neighbour that stops in the middle of a copy holds up the buffer that it writes, and no more.
 *
 * Rank 1 stops on its lane 1, inside the system call that writes to rank 0's memory. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "harness/region.h"

#define SIZE (4 * MIB)
#define ON_TWO_LANES .ranks = 2, .provider = "shm", .settings = "lanes=2 log=off"

enum { HAS_STOPPED, MAY_GO_ON };
static bool stops_in_next_write;

__attribute__((visibility("default"))) ssize_t
process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                  const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    if (stops_in_next_write) {
        stops_in_next_write = false;
        for (shared[HAS_STOPPED] = 1; !shared[MAY_GO_ON];)
            pause_ms(1);
    }
    return syscall(SYS_process_vm_writev, pid, lvec, liovcnt, rvec, riovcnt, flags);
}

#define poll_both_lanes_until(condition)                              \
    while (HERE("poll both lanes until " #condition), !(condition)) { \
        pp_progress(port);                                            \
        pp_wait(pp_lane(port, 1), 1);                                 \
    }

static uint8_t bytes[SIZE];
static struct region written, other;
static pp_action placed, counted;
static int handled, returned_places;

PLACER(place_in_bytes)
{
    chunks[0].data = bytes;
    return PP_OK;
}

static void start_with_regions(void)
{
    ok(pp_register(port, "counted", count_into, &handled, &counted));
    ok(pp_register(port, "placed", count_into, &returned_places, &placed));
    ok(pp_set_placer(port, placed, place_in_bytes));
    start_linked();
    open_region(&written, FROM_MALLOC, SIZE, PP_READ | PP_WRITE, NULL, NULL);
    open_region(&other, FROM_PP_ALLOC, SIZE, PP_WRITE, NULL, NULL);
    if (rank == 1)
        ok(pp_put(pp_lane(port, 1), &other.of[0], 0, bytes, SIZE, NO_DONE));
    ok(pp_quiesce(port));
}

THREAD(write_and_stop)
{
    pp_port *lane = pp_lane(port, 1);
    struct outcome outcome;
    stops_in_next_write = true;
    outcome_of(
        lane,
        argument ? pp_put(lane, argument, 0, bytes, SIZE, noting(&outcome))
                 : pp_post(lane, 0, placed, NULL, 0, &(pp_chunk){bytes, SIZE}, 1, noting(&outcome)),
        &outcome);
    return NULL;
}

/* Rank 1 puts to the region, or with NULL sends a parcel. It returns once it has gone on. */
static void stop_rank_1(pp_remote *to)
{
    if (rank == 0) {
        poll_both_lanes_until(shared[HAS_STOPPED]);
        return;
    }
    const pthread_t thread = spawn(write_and_stop, to);
    poll_until(shared[MAY_GO_ON]);
    join(thread);
}

/* The lane handles parcels and revokes other regions, but does not give the buffer back. */
static void check_only_the_buffer_waits(const int *is_returned)
{
    pp_port *lane = pp_lane(port, 1);
    ok(pp_withdraw(lane, &other.of[0]));
    for (int i = 1; i <= 20; i++) {
        pause_ms(1);
        ok(pp_send(lane, 0, counted, NULL, 0));
        poll_both_lanes_until(handled == i);
    }
    assert_int_equal(*is_returned, 0);
    shared[MAY_GO_ON] = 1;
    poll_both_lanes_until(*is_returned);
}

static void check_only_the_region_waits(void)
{
    int revoked = 0;
    ok(pp_revoke(pp_lane(port, 1), &written.of[0], counting(&revoked)));
    check_only_the_buffer_waits(&revoked);
}

TEST(stopped_put_holds_up_only_its_region, ON_TWO_LANES)
{
    start_with_regions();
    stop_rank_1(&written.of[0]);
    if (rank == 0)
        check_only_the_region_waits();
}

/* A rank is given up while it lives if it has no memory for a parcel that has no `done`. */
static void stop_rank_1_and_give_it_up(pp_remote *to)
{
    const size_t size = 8 * GIB;
    if (rank == 1) {
        const rlim_t most = kernel_figure("/proc/self/status", "VmSize:") + size / 2;
        assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}), 0);
    }
    stop_rank_1(to);
    if (rank == 1)
        return;
    void *huge = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(huge != MAP_FAILED);
    ok(pp_post(port, 1, counted, NULL, 0, &(pp_chunk){huge, size}, 1, NO_DONE));
    /* This access fails when the lane closes its link, since the rank never answers it. */
    struct outcome outcome;
    pp_port *lane = pp_lane(port, 1);
    ok(pp_get(lane, &written.of[1], 0, NULL, 0, noting(&outcome)));
    poll_both_lanes_until(outcome.is_known);
    assert_int_equal(outcome.status, PP_ERR_PEER_LOST);
}

static void close_whatever_is_lost(void)
{
    assert_int_not_equal(pp_close(port), PP_OK);
    port = NULL;
}

TEST(stopped_put_of_a_lost_rank_holds_up_only_its_region, ON_TWO_LANES)
{
    start_with_regions();
    stop_rank_1_and_give_it_up(&written.of[0]);
    if (rank == 0)
        check_only_the_region_waits();
    close_whatever_is_lost();
}

TEST(stopped_rendezvous_of_a_lost_rank_holds_up_only_its_place, ON_TWO_LANES)
{
    start_with_regions();
    stop_rank_1_and_give_it_up(NULL);
    if (rank == 0)
        check_only_the_buffer_waits(&returned_places);
    close_whatever_is_lost();
}
