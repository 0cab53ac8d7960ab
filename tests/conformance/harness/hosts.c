/* Runs the suite on two hosts at once. pprun starts one copy of the suite on each host, and each
 * copy forks every second rank of a test.
 *
 * The copies keep in step by exchanging one message at a time. A relay process on each host carries
 * the messages in a job of its own, because a process that forks ranks must not start libfabric. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

int host_count = 1, this_host;
char *root_of_hosts, *secret_of_hosts;
static int relay_socket;
static pid_t relay_process;

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "conformance: %s\n", reason);
    _exit(1);
}

static _Noreturn void be_relay(int suite)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* These settings are meant for the provider under test. */
    unsetenv("PP_DEVICES");
    unsetenv("PP_TARGET");
    setenv("PP_PROVIDER", "tcp", 1);
    pp_port *own;
    if (pp_open(NULL, &own) != PP_OK || pp_start(own) != PP_OK)
        give_up(pp_last_error());
    for (struct host_state mine, both[2]; recv(suite, &mine, sizeof mine, 0) > 0;) {
        if (pp_allgather(own, &mine, both, sizeof mine) != PP_OK || pp_flush(own) != PP_OK)
            give_up(pp_last_error());
        send(suite, &both[1 - this_host], sizeof mine, MSG_NOSIGNAL);
    }
    _exit(pp_close(own) != PP_OK);
}

static char *take_variable(const char *name)
{
    const char *value = getenv(name);
    char *copy = value ? strdup(value) : NULL;
    if (!copy)
        give_up("+hosts needs `pprun -n 2 -H HOST1,HOST2`");
    return copy;
}

void join_hosts(void)
{
    const char *size = getenv("PP_SIZE"), *own_rank = getenv("PP_RANK");
    root_of_hosts = take_variable("PP_ROOT");
    secret_of_hosts = take_variable("PP_SECRET");
    if (!size || !own_rank || strcmp(size, "2") != 0)
        give_up("+hosts needs a job of two ranks");
    host_count = 2;
    this_host = strcmp(own_rank, "0") != 0;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        (relay_process = fork()) < 0)
        give_up("cannot start the relay");
    if (relay_process == 0) {
        close(ends[0]);
        be_relay(ends[1]);
    }
    close(ends[1]);
    relay_socket = ends[0];

    /* The tests' jobs are not pprun's. */
    static const char *const of_pprun[] = {
        "PP_RANK",        "PP_SIZE",          "PP_ROOT",       "PP_SECRET",         "PP_LOCAL_RANK",
        "PP_LAUNCH_RANK", "PP_LAUNCH_SOCKET", "PP_LAUNCH_KEY", "PP_LAUNCH_DEADLINE"};
    for (size_t i = 0; i < COUNT_OF(of_pprun); i++)
        unsetenv(of_pprun[i]);
}

void leave_hosts(void)
{
    if (host_count == 1)
        return;
    /* A child of a rank may still hold the socket. */
    shutdown(relay_socket, SHUT_RDWR);
    waitpid(relay_process, NULL, 0);
}

struct host_state exchange_with_other_host(const struct host_state *mine)
{
    struct host_state theirs = {0};
    if (host_count > 1 && (send(relay_socket, mine, sizeof *mine, MSG_NOSIGNAL) < 0 ||
                           recv(relay_socket, &theirs, sizeof theirs, 0) != sizeof theirs))
        give_up("the other host's suite has ended");
    return theirs;
}

void need_one_host(void)
{
    if (host_count == 1)
        return;
    board->needs_one_host = true;
    /* The suite kills the ranks meanwhile, but not their children. */
    sleep(2);
    _exit(0);
}
