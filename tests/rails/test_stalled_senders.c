/* More senders than a rail usually has receives stop in the middle of a frame, and another rank's
 * parcels still arrive. These are jobs of the conformance suite's kind. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/conformance/harness/harness.h"

enum { FRAME = 7000, PART = 1000, PARCELS = 200 };
enum { STALLED, MAY_GO_ON }; /* In `shared`. */

static atomic_bool must_stall;

/* Takes the place of libc's. To the receiver it is as if this process were stopped in here. */
__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *message,
                                                       int flags)
{
    struct iovec parts[8];
    struct msghdr cut = *message;
    size_t last_part = message->msg_iovlen - 1;
    if (!must_stall || last_part >= COUNT_OF(parts) || message->msg_iov[last_part].iov_len < FRAME)
        return syscall(SYS_sendmsg, fd, message, flags);
    must_stall = false;
    cut.msg_iov = memcpy(parts, message->msg_iov, message->msg_iovlen * sizeof *parts);
    parts[last_part].iov_len = PART;
    const ssize_t sent = syscall(SYS_sendmsg, fd, &cut, flags);
    shared[STALLED]++;
    while (!shared[MAY_GO_ON])
        pause_ms(20);
    return sent;
}

static void pass_stalled_senders(bool sleeps)
{
    const int stalled = ranks - 2;
    start();
    if (rank > 0)
        send_numbered(port, 0, 8);
    ok(pp_quiesce(port));
    const uint64_t expected = traffic->handled + PARCELS;
    meet_making_progress();

    if (rank == 0) {
        while (HERE("poll"), !sleeps && traffic->handled < expected)
            pp_progress(port);
        await(traffic->handled == expected);
        shared[MAY_GO_ON] = true;
    } else if (rank < last) {
        must_stall = true;
        send_numbered(port, 0, FRAME);
    } else {
        while (HERE("wait for the others to stall"), shared[STALLED] < stalled)
            pause_ms(1);
        for (int i = 0; i < PARCELS; i++)
            send_numbered(port, 0, size_by_path[i % 3]);
    }
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank == 0 ? expected + (uint64_t)stalled : 0);
    assert_int_equal(counter("failovers"), 0);
}

TEST(rank_that_sleeps_hears_past_them, .ranks = 36, .provider = "tcp")
{
    pass_stalled_senders(true);
}

TEST(rank_that_polls_hears_past_them, .ranks = 36, .provider = "tcp")
{
    pass_stalled_senders(false);
}

TEST(rank_on_rxm_hears_past_them, .ranks = 68, .provider = "ofi:tcp;ofi_rxm", .memory = 4 * GIB)
{
    pass_stalled_senders(true);
}
