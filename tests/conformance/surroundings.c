/* Jobs in containers, and under signals. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/mixed_traffic.h"

static void run_whole_job(void)
{
    ok(pp_open(NULL, &port));
    start_for_mixed_traffic();
    run_mixed_traffic(NULL);
    close_port();
}

/* ---- Containers ---- */

/* The condition `no-cross-memory` has every rank under the filter from the start. */
TEST(seccomp_may_deny_cross_memory_attach_to_one_rank_and_midway, .ranks = 3, .provider = "shm")
{
    start_for_mixed_traffic();
    run_mixed_traffic(NULL);
    if (rank == 1)
        assert_true(deny_cross_memory_attach());
    run_mixed_traffic(NULL);
}

static void count_failed_copies(UNUSED pp_log_level level, UNUSED int source, const char *line,
                                UNUSED void *user)
{
    shared[rank] += strstr(line, "cross-memory attach") && strstr(line, strerror(EPERM));
}

TEST(log_tells_once_that_cross_memory_attach_is_denied, .ranks = 2, .provider = "shm")
{
    close_port();
    assert_true(deny_cross_memory_attach());
    ok(pp_open_with_log("log=info", count_failed_copies, NULL, &port));
    start_for_mixed_traffic();
    run_mixed_traffic(NULL);
    assert_int_equal(shared[rank], 1);
}

/* Linux counts them against the sender's soft limit, whichever of the user's processes sent them.
 */
TEST(descriptors_that_wait_in_other_sockets_stop_no_link, .ranks = 2, .provider = "shm")
{
    enum { LIMIT = 64 };
    close_port();
    if (geteuid() == 0)
        become_user(NOBODY);
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
    union {
        struct cmsghdr rights;
        char bytes[CMSG_SPACE(sizeof(int[2 * LIMIT]))];
    } control = {{CMSG_LEN(sizeof(int[2 * LIMIT])), SOL_SOCKET, SCM_RIGHTS}};
    for (size_t i = 0; i < 2 * LIMIT; i++)
        memcpy(CMSG_DATA(&control.rights) + i * sizeof(int), &(int){STDERR_FILENO}, sizeof(int));
    const struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof control};
    assert_int_equal(sendmsg(pair[0], &message, 0), 0);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, limit.rlim_max}), 0);
    run_whole_job();
}

TEST(ranks_of_different_users_need_no_cross_memory_attach, .ranks = 3, .provider = "shm",
     .needs_root = true)
{
    close_port();
    become_user(NOBODY - (uid_t)rank);
    shared[rank] = getpid();
    meet();
    const struct iovec word = {&last, sizeof last};
    assert_int_equal(process_vm_readv((pid_t)shared[(rank + 1) % ranks], &word, 1, &word, 1, 0),
                     -1);
    assert_int_equal(errno, EPERM);
    run_whole_job();
}

/* A rank that took its peer's pid at its word would copy within itself. */
TEST(ranks_may_all_be_pid_1_of_their_own_namespaces, .ranks = 3, .provider = "shm",
     .needs_root = true)
{
    close_port();
    assert_int_equal(unshare(CLONE_NEWPID), 0);
    int status;
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        assert_int_equal(getpid(), 1);
        run_whole_job();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    /* Without exit's handlers: LeakSanitizer's needs a new process, and the namespace has ended. */
    _exit(status != 0);
}

TEST(dev_shm_of_1_mib_is_left_empty, .ranks = 3, .provider = "shm", .needs_root = true)
{
    close_port();
    assert_int_equal(unshare(CLONE_NEWNS), 0);
    assert_int_equal(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL), 0);
    assert_int_equal(mount("small", "/dev/shm", "tmpfs", 0, "size=1M"), 0);
    ok(pp_open(NULL, &port));
    start_for_mixed_traffic();
    run_mixed_traffic(NULL);
    struct statvfs room;
    assert_int_equal(statvfs("/dev/shm", &room), 0);
    assert_int_equal(room.f_bfree * room.f_frsize, MIB);
}

/* ---- Signals ---- */

static atomic_int ticks;

static void count_tick(UNUSED int number)
{
    ticks++;
}

TEST(timer_signal_every_millisecond_disturbs_nothing, .ranks = UP_TO(2))
{
    const struct timeval period = {.tv_usec = SLOWED(1000)};
    close_port();
    assert_int_equal(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_tick}, NULL), 0);
    assert_int_equal(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
    /* Each rank is late in turn, so that the other is interrupted while it waits. */
    pause_ms(rank == 0 ? 20 : 0);
    ok(pp_open(NULL, &port));
    start_for_mixed_traffic();
    run_mixed_traffic(NULL);
    while (pp_wait(port, 20) != PP_ERR_TIMEOUT)
        continue;
    pause_ms(rank == last ? 20 : 0);
    close_port();
    assert_int_equal(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), 0);
    assert_true(ticks > 0);
}

/* The first send makes the dead rank's host reset the connection, and the next would get EPIPE. */
TEST(sending_to_a_rank_that_has_ended_raises_no_sigpipe, .ranks = 2,
     .settings = "coalesce=off log=off")
{
    signal(SIGPIPE, SIG_DFL);
    start_linked();
    if (rank == 1) {
        /* On shm, the sender writes to a socket to wake a rank that sleeps. */
        pp_arm(port);
        meet();
        _exit(0);
    }
    meet();
    pp_status status = PP_OK;
    for (int i = 0; i < 20 && status == PP_OK; i++, pause_ms(2))
        status = pp_send(port, 1, numbered, NULL, 0);
    poll_until(pp_send(port, 1, numbered, NULL, 0) == PP_ERR_PEER_LOST);
    close_after_loss();
}
