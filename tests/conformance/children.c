/* Ranks that start other processes. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/mixed_traffic.h"

enum { MOST_DESCRIPTORS = 256 };

static bool was_inherited[MOST_DESCRIPTORS];

/* A link, a lifeline, or where either is made. Under `ofi:NAME` the provider's own are left out,
 * which are those that are not close-on-exec. Its sockets for waking itself are unix streams. */
static bool leads_to_ranks(int fd)
{
    struct stat file, manager;
    int family, type;
    if (was_inherited[fd] || fstat(fd, &file) != 0)
        return false;
    const bool is_ofi = strncmp(provider, "ofi:", 4) == 0;
    if (S_ISCHR(file.st_mode))
        return !is_ofi && stat("/dev/infiniband/rdma_cm", &manager) == 0 &&
               file.st_rdev == manager.st_rdev;
    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family}) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           family != AF_NETLINK && (family != AF_UNIX || type != SOCK_STREAM) &&
           (!is_ofi || fcntl(fd, F_GETFD) != 0);
}

static int count_ways_to_ranks(void)
{
    int count = 0;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        count += leads_to_ranks(fd);
    return count;
}

static bool forked_child_has_none(void)
{
    int status;
    const pid_t child = fork();
    if (child == 0)
        _exit(count_ways_to_ranks());
    assert_int_equal(waitpid(child, &status, 0), child);
    return status == 0;
}

static bool shell_has_none(void)
{
    char command[48 * MOST_DESCRIPTORS] = "true";
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        if (leads_to_ranks(fd))
            snprintf(command + strlen(command), 48, " && test ! -e /proc/$$/fd/%d", fd);
    return system(command) == 0; // NOLINT(cert-env33-c)
}

static void start_children(void)
{
    forked_child_has_none();
    shell_has_none();
}

TEST(children_disturb_no_transfer_and_inherit_no_link, .ranks = UP_TO(2))
{
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        was_inherited[fd] = leads_to_ranks(fd);
    start_for_mixed_traffic();
    run_mixed_traffic(start_children);
    assert_true(ranks == 1 || count_ways_to_ranks() > 0);
    /* A connect that crossed another may have been accepted, and not yet read. */
    poll_until(forked_child_has_none() && shell_has_none());
    meet_making_progress();
}

TEST(child_that_lives_on_does_not_hide_its_parents_end, .ranks = 2, .settings = "log=off")
{
    start_linked();
    if (rank == 1) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(600); /* Should the test fail. */
            while (shared[0] == 0)
                pause_ms(1);
            shared[1] = 1;
        }
        _exit(child < 0);
    }
    assert_int_equal(pp_barrier(port), PP_ERR_PEER_LOST);
    shared[0] = 1;
    poll_until(shared[1] == 1);
    close_after_loss();
}
