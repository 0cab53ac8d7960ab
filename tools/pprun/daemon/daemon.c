/* A daemon's event loop. It connects the parent in the tree with this host's ranks, and with the
 * daemons below this one. */
#include "tools/pprun/daemon/daemon.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/pprun/daemon/ranks.h"
#include "tools/pprun/daemon/reaper.h"
#include "tools/pprun/tree/channel.h"
#include "tools/pprun/tree/tree.h"
#include "tools/pprun/util/signals.h"
#include "tools/pprun/util/system.h"

/* It stands in for the setting peer_timeout, which comes with the job. */
#define FIRST_PEER_TIMEOUT (10 * PPI_SECOND)

struct daemon {
    uint64_t peer_timeout;
    struct channel parent;
    struct sink up;
    struct poller poller;
    int signals;
    bool prepared;             /* This host can run its ranks. */
    bool parent_may_be_silent; /* The parent is on this host, or the job is suspended. */
    struct job job;
    struct host_setup setup;
    struct ranks ranks;
    struct tree tree;
};

/* Moves the channel off descriptors 0 and 1, where a stray print would garble it. */
static void connect_to_parent(struct daemon *daemon)
{
    fputs(END_OF_LOGIN, stderr);
    daemon->peer_timeout = FIRST_PEER_TIMEOUT;
    channel_open(&daemon->parent, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3),
                 fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
    dup2(STDERR_FILENO, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    daemon->up = channel_sink(&daemon->parent);
    buffer_append_text(&daemon->parent.unsent, GREETING);
}

static bool parent_is_gone(struct daemon *daemon)
{
    struct channel *parent = &daemon->parent;
    channel_heartbeat(parent);
    if (daemon->parent_may_be_silent)
        parent->missed_heartbeats = 0;
    if (parent->in >= 0 && !channel_is_silent(parent, daemon->peer_timeout))
        return false;
    channel_close(parent);
    return true;
}

static bool receive_job(struct daemon *daemon)
{
    struct message message;
    while (!channel_receive(&daemon->parent, &message)) {
        if (parent_is_gone(daemon)) {
            fputs("pprun: no job came; the remote shell must pass on its stdin\n", stderr);
            return false;
        }
        channel_watch(&daemon->parent, &daemon->poller);
        poller_wait(&daemon->poller);
    }
    if (message.type == JOB && job_decode(&daemon->job, message.data, message.size))
        return true;
    fputs("pprun: what the daemon was sent is not a job\n", stderr);
    return false;
}

static void prepare(struct daemon *daemon)
{
    const struct host *host = &daemon->job.hosts.items[0];
    struct ppi_settings settings;
    int status = host_setup_prepare(&daemon->setup, &daemon->job, &settings);
    const char *root = daemon->setup.root;
    daemon->prepared = status == 0;
    if (daemon->prepared)
        sink_printf(daemon->up, READY, 0, "%s", root ? root : "");
    else
        sink_printf(daemon->up, HOST_FAILED, status, "on %s, %s", host->name, pp_last_error());

    ranks_init(&daemon->ranks, &daemon->setup, daemon->up);
    /* The tree starts after the setup, because --rsh may be relative to the working directory. */
    size_t first_below = daemon->prepared ? 1 : daemon->job.hosts.count;
    tree_start(&daemon->tree, &daemon->job, first_below, FAN_OUT, &settings, daemon->up);
    daemon->peer_timeout = settings.peer_timeout;
    daemon->parent_may_be_silent = host->local;
    ppi_settings_free(&settings);
}

static uint64_t deadline_of(const struct message *time_left)
{
    char *digits = text_copy(time_left->data, time_left->size);
    const uint64_t deadline = ppi_clock_now() + strtoull(digits, NULL, 10);
    free(digits);
    return deadline;
}

static void handle_message(struct daemon *daemon, const struct message *message)
{
    int signal = (int)message->value;
    switch (message->type) {
    case START:
        free(daemon->setup.root);
        daemon->setup.root = text_copy(message->data, message->size);
        if (daemon->prepared)
            ranks_start(&daemon->ranks);
        break;
    case FIRST_FAILURE:
        free(daemon->ranks.first_failure);
        daemon->ranks.first_failure = text_copy(message->data, message->size);
        break;
    case TIME_LEFT:
        daemon->setup.deadline = deadline_of(message);
        break;
    case REPORT_REQUEST:
        timeout_report_begin(&daemon->ranks.timeout_report);
        break;
    case INPUT:
        input_writer_take(&daemon->ranks.input, message);
        break;
    case SIGNAL:
        /* After Ctrl-Z the front end is stopped too. */
        daemon->parent_may_be_silent = daemon->setup.host->local || signal == SIGSTOP;
        ranks_signal(&daemon->ranks, signal);
        break;
    case END:
        ranks_end(&daemon->ranks, signal);
        break;
    default:
        return;
    }
    tree_send(&daemon->tree, message);
}

static void end_subtree(struct daemon *daemon)
{
    if (!daemon->tree.ending)
        handle_message(daemon, &(struct message){.type = END, .value = SIGTERM});
}

static void reap(struct daemon *daemon, pid_t pid)
{
    int status;
    for (; (pid = waitpid(pid, &status, WNOHANG)) > 0; pid = -1) {
        ranks_reaped(&daemon->ranks, pid, status);
        tree_reaped(&daemon->tree, pid, status);
    }
}

static void on_signals(void *context)
{
    struct daemon *daemon = context;
    pid_t sender;
    for (int number; (number = signals_next(daemon->signals, &sender));) {
        if (number == SIGCHLD) {
            /* The signal names the child that exited first, and waitpid(-1) goes by age. The order
             * matters, because the first failure decides pprun's exit status. */
            reap(daemon, sender);
            reap(daemon, -1);
        } else if (!daemon->tree.ending) {
            sink_printf(daemon->up, HOST_FAILED, EXIT_FAILURE,
                        "lost host %s: its daemon was told to stop", daemon->setup.host->name);
            end_subtree(daemon);
        }
    }
}

static void serve(struct daemon *daemon)
{
    for (;;) {
        for (struct message message; channel_receive(&daemon->parent, &message);)
            handle_message(daemon, &message);
        if (parent_is_gone(daemon))
            end_subtree(daemon);
        ranks_advance(&daemon->ranks);
        const bool ranks_are_done = daemon->ranks.state == RANKS_DONE;
        timeout_report_advance(&daemon->ranks.timeout_report, ranks_are_done);
        tree_advance(&daemon->tree, channel_has_credit(&daemon->parent));
        if (ranks_are_done && tree_is_done(&daemon->tree))
            return;

        ranks_watch(&daemon->ranks, &daemon->poller, channel_has_credit(&daemon->parent));
        tree_watch(&daemon->tree, &daemon->poller);
        channel_watch(&daemon->parent, &daemon->poller);
        poller_watch(&daemon->poller, daemon->signals, POLLIN, on_signals, daemon);
        poller_wait(&daemon->poller);
    }
}

static void send_done(struct daemon *daemon)
{
    struct channel *parent = &daemon->parent;
    channel_send(parent, &(struct message){.type = DONE});
    while (!parent_is_gone(daemon)) {
        channel_watch(parent, &daemon->poller);
        if (parent->unsent.size == 0)
            return;
        poller_wait(&daemon->poller);
        for (struct message message; channel_receive(parent, &message);)
            handle_message(daemon, &message);
    }
}

int daemon_run(void)
{
    if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO)) {
        fputs("pprun: a daemon cannot talk through a terminal; try --rsh 'ssh -T'\n", stderr);
        return EXIT_USAGE;
    }
    struct daemon daemon = {.signals =
                                signals_open((const int[]){SIGCHLD, SIGHUP, SIGINT, SIGTERM, 0})};
    connect_to_parent(&daemon);
    bool has_job = receive_job(&daemon);
    if (has_job) {
        prepare(&daemon);
        serve(&daemon);
        kill_descendants();
        send_done(&daemon);
        tree_free(&daemon.tree);
        ranks_free(&daemon.ranks);
        host_setup_free(&daemon.setup);
    }
    job_free(&daemon.job);
    poller_free(&daemon.poller);
    channel_close(&daemon.parent);
    return has_job ? EXIT_SUCCESS : EXIT_FAILURE;
}
