/* The state machine of each subtree, from starting its remote shell to reaping it. */
#include "tools/pprun/tree/tree.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/bytes.h"
#include "base/settings/settings.h"
#include "system/descriptors.h"
#include "tools/pprun/tree/remote_shell.h"
#include "tools/pprun/util/system.h"

/* A subtree passes through these states in order, and may skip ahead to CLOSING. A login that the
 * server has dropped goes from CLOSING back to QUEUED. */
enum subtree_state {
    QUEUED,     /* It waits for its backoff to end, and for the login throttle. */
    CONNECTING, /* The remote shell runs, and the daemon's greeting has not come. */
    PREPARING,  /* The daemon has been sent the job, and has not answered. */
    RUNNING,
    CLOSING, /* The channel is closed, and the remote shell should exit. */
    CLOSED,
};

/* What it means if the remote shell exits now. */
enum exit_meaning { LOGIN_FAILED, HOST_LOST, EXPECTED };

/* One daemon directly below this process, and the hosts that the daemon starts in turn. */
struct subtree {
    struct tree *tree;
    const struct host *hosts; /* The daemon's own host comes first. */
    size_t host_count;
    enum subtree_state state;
    enum exit_meaning exit_meaning;
    struct login login;
    struct remote_shell shell;
    struct channel channel;
    uint64_t deadline; /* When the present state times out, or the backoff ends. */
    uint32_t credit_owed;
    const char *kill_reason; /* Why this process killed the remote shell, or NULL. */
};

/* The spare descriptors are for the local daemon, and for the child's ends of new pipes. */
enum { SHELL_DESCRIPTORS = 3, SPARE_SHELLS = 2 };

size_t tree_descriptors(size_t shells)
{
    return SHELL_DESCRIPTORS * (shells + SPARE_SHELLS);
}

size_t tree_max_shells(size_t descriptors)
{
    return ppi_max(descriptors / SHELL_DESCRIPTORS, SPARE_SHELLS) - SPARE_SHELLS;
}

static void start_shell(struct subtree *subtree)
{
    struct tree *tree = subtree->tree;
    if (remote_shell_start(&subtree->shell, tree->job, subtree->hosts, &subtree->channel)) {
        subtree->state = CONNECTING;
        subtree->deadline = ppi_clock_now() + tree->start_timeout;
        return;
    }
    subtree->state = CLOSED;
    sink_printf(tree->up, HOST_FAILED, EXIT_FAILURE, "cannot start a process for %s: %s",
                subtree->hosts->name, ppi_errno_text(errno).text);
}

static void start_queued_shells(struct tree *tree)
{
    for (struct subtree *subtree = tree->subtrees; subtree < tree->end; subtree++) {
        if (subtree->state != QUEUED || (subtree->deadline && !deadline_passed(&subtree->deadline)))
            continue;
        if (subtree->hosts->local || login_begin(&tree->throttle, &subtree->login))
            start_shell(subtree);
    }
}

void tree_start(struct tree *tree, const struct job *job, size_t first, size_t fan_out,
                const struct ppi_settings *settings, struct sink up)
{
    const struct host *next = job->hosts.items + first;
    size_t hosts_left = job->hosts.count - first;
    const bool has_local = hosts_left > 0 && next->local;
    const size_t count = ppi_min(hosts_left, fan_out + has_local);
    *tree = (struct tree){.job = job,
                          .up = up,
                          .start_timeout = settings->bootstrap_timeout,
                          .peer_timeout = settings->peer_timeout,
                          .subtrees = allocate(count, sizeof *tree->subtrees)};
    tree->end = tree->subtrees + count;
    login_throttle_init(&tree->throttle, count - has_local);
    for (size_t i = 0; i < count; i++) {
        const size_t share = next->local ? 1 : hosts_left / (count - i);
        tree->subtrees[i] = (struct subtree){.tree = tree,
                                             .hosts = next,
                                             .host_count = share,
                                             .shell = {.stderr_fd = -1},
                                             .channel = {.in = -1, .out = -1}};
        next += share;
        hosts_left -= share;
    }
    start_queued_shells(tree);
}

static void begin_closing(struct subtree *subtree)
{
    subtree->state = CLOSING;
    subtree->deadline = ppi_clock_now() + GRACE_PERIOD;
    channel_close(&subtree->channel);
}

static void kill_shell(struct subtree *subtree, const char *reason)
{
    subtree->kill_reason = reason;
    begin_closing(subtree);
    if (subtree->shell.pid)
        kill(subtree->shell.pid, SIGKILL);
}

static bool holds_rank_zero(const struct subtree *subtree)
{
    for (size_t i = 0; i < subtree->host_count; i++)
        if (subtree->hosts[i].first_rank == 0)
            return true;
    return false;
}

void tree_send(struct tree *tree, const struct message *message)
{
    tree->ending |= message->type == END;
    for (struct subtree *subtree = tree->subtrees; subtree < tree->end; subtree++) {
        if (subtree->state <= CONNECTING && message->type == END) {
            subtree->exit_meaning = EXPECTED;
            remote_shell_free(&subtree->shell);
            kill_shell(subtree, NULL);
        } else if (subtree->state > CONNECTING &&
                   (message->type != INPUT || holds_rank_zero(subtree))) {
            channel_send(&subtree->channel, message);
            channel_flush(&subtree->channel);
        }
    }
}

static void on_shell_errors(void *shell)
{
    remote_shell_read_errors(shell);
}

void tree_watch(struct tree *tree, struct poller *poller)
{
    for (struct subtree *subtree = tree->subtrees; subtree < tree->end; subtree++) {
        channel_watch(&subtree->channel, poller);
        poller_watch(poller, subtree->shell.stderr_fd, POLLIN, on_shell_errors, &subtree->shell);
        const bool can_close = subtree->state == CLOSING && !subtree->shell.pid;
        poller_wake_at(poller, can_close ? ppi_clock_now() : subtree->deadline);
    }
}

static void send_job(struct subtree *subtree)
{
    struct buffer job = {0};
    job_encode(subtree->tree->job, subtree->hosts, subtree->host_count, &job);
    channel_send(&subtree->channel,
                 &(struct message){.type = JOB, .data = job.data, .size = job.size});
    buffer_free(&job);
}

/* Login scripts may print anything, and may read stdin. So nothing is sent before the greeting. */
static void look_for_greeting(struct subtree *subtree)
{
    struct buffer *received = &subtree->channel.received;
    const size_t length = strlen(GREETING);
    if (received->size < length)
        return;
    const char *start =
        memmem(received->data, received->size, GREETING_START, strlen(GREETING_START));
    const size_t banner = start ? (size_t)(start - received->data) : received->size - length;
    remote_shell_add_banner(&subtree->shell, received->data, banner);
    buffer_consume(received, banner);
    if (!start || received->size < length)
        return;
    if (memcmp(received->data, GREETING, length) != 0) {
        kill_shell(subtree, "it has another version of pprun");
        return;
    }
    buffer_consume(received, length);
    buffer_free(&subtree->shell.banner);
    if (!subtree->hosts->local)
        login_succeeded(&subtree->tree->throttle);
    subtree->state = PREPARING;
    subtree->exit_meaning = HOST_LOST;
    send_job(subtree);
}

static void forward_messages(struct subtree *subtree)
{
    for (struct message message; channel_receive(&subtree->channel, &message);) {
        subtree->state = RUNNING;
        subtree->deadline = 0;
        if (message.type == DONE) {
            subtree->exit_meaning = EXPECTED;
            begin_closing(subtree);
        } else {
            subtree->credit_owed += message.type == OUTPUT ? (uint32_t)message.size : 0;
            sink_send(subtree->tree->up, &message);
        }
    }
}

static void check_health(struct subtree *subtree)
{
    struct channel *channel = &subtree->channel;
    if (subtree->state != CONNECTING)
        channel_heartbeat(channel);
    /* No network lies between us and the local daemon, so its silence means only load. */
    const bool must_answer =
        subtree->tree->ending || (subtree->state == RUNNING && !subtree->hosts->local);
    if (!must_answer)
        channel->missed_heartbeats = 0;

    /* If the remote shell is a script, its child may hold the pipes after the script was killed.
     * Closing our ends makes the daemon exit. */
    const bool was_killed = !subtree->shell.pid && WIFSIGNALED(subtree->shell.status);
    if (channel->garbled) {
        kill_shell(subtree, "something other than pprun wrote to its remote shell's stdout");
    } else if (channel->in < 0 || was_killed) {
        if (subtree->state == CONNECTING)
            remote_shell_add_banner(&subtree->shell, channel->received.data,
                                    channel->received.size);
        begin_closing(subtree);
    } else if (channel_is_silent(channel, subtree->tree->peer_timeout)) {
        kill_shell(subtree, "it has stopped answering");
    } else if (deadline_passed(&subtree->deadline)) {
        kill_shell(subtree, "it was not ready in time; check that you can log in there without a "
                            "prompt, or raise PP_BOOTSTRAP_TIMEOUT");
    }
}

static char *describe_failure(const struct subtree *subtree)
{
    const struct job *job = subtree->tree->job;
    const int status = subtree->shell.status;
    if (subtree->kill_reason)
        return text_format("%s", subtree->kill_reason);
    if (subtree->hosts->local)
        return text_format("its daemon died");
    if (WIFSIGNALED(status))
        return text_format("%s was killed by signal %d", job->remote_shell, WTERMSIG(status));
    if (subtree->exit_meaning == HOST_LOST)
        return text_format("its daemon died, or the connection was cut");
    if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return text_format("%s exited with status %d; check that it exists, and that every host "
                           "has pprun at %s",
                           job->remote_shell, EXIT_NOT_FOUND, job->typed_path);
    return text_format("%s exited with status %d", job->remote_shell, WEXITSTATUS(status));
}

static void report_failure(const struct subtree *subtree, const char *output)
{
    const bool is_lost = subtree->exit_meaning == HOST_LOST;
    char *cause = describe_failure(subtree);
    char *others = is_lost && subtree->host_count > 1
                       ? text_format(" and %zu more behind it", subtree->host_count - 1)
                       : NULL;
    sink_printf(subtree->tree->up, HOST_FAILED, EXIT_FAILURE, "%s host %s%s: %s%s",
                is_lost ? "lost" : "cannot start on", subtree->hosts->name, others ? others : "",
                cause, output);
    free(others);
    free(cause);
}

/* Returns true if the subtree's login was dropped, and has been queued again. */
static bool retry_login(struct subtree *subtree, const char *output)
{
    struct tree *tree = subtree->tree;
    if (subtree->exit_meaning != LOGIN_FAILED || subtree->hosts->local)
        return false;
    const uint64_t backoff =
        login_failed(&tree->throttle, &subtree->login, subtree->shell.status, output);
    if (!backoff || subtree->kill_reason)
        return false;
    if (!tree->ending) {
        subtree->state = QUEUED;
        subtree->deadline = ppi_clock_now() + backoff;
    }
    return true;
}

static void finish_closing(struct subtree *subtree)
{
    struct remote_shell *shell = &subtree->shell;
    if (shell->pid && !deadline_passed(&subtree->deadline))
        return;
    if (shell->pid) {
        kill(shell->pid, SIGKILL);
        shell->pid = 0;
        if (!subtree->kill_reason)
            subtree->kill_reason = "its remote shell closed its stdout";
    }
    subtree->state = CLOSED;
    subtree->deadline = 0;
    remote_shell_read_errors(shell);
    char *output = remote_shell_quote_output(shell);
    remote_shell_free(shell);
    /* A scheduler ends a job by sending SIGTERM to all its processes, the remote shells too. */
    const bool shared_sigterm = subtree->tree->got_sigterm && !subtree->kill_reason;
    if (subtree->exit_meaning == EXPECTED && *output)
        sink_printf(subtree->tree->up, DIAGNOSTIC, 0, "from %s:%s", subtree->hosts->name, output);
    else if (subtree->exit_meaning != EXPECTED && !shared_sigterm && !retry_login(subtree, output))
        report_failure(subtree, output);
    free(output);
}

void tree_advance(struct tree *tree, bool has_credit)
{
    for (struct subtree *subtree = tree->subtrees; subtree < tree->end; subtree++) {
        if (subtree->state == CONNECTING)
            look_for_greeting(subtree);
        if (subtree->state == PREPARING || subtree->state == RUNNING)
            forward_messages(subtree);
        if (subtree->state > QUEUED && subtree->state < CLOSING)
            check_health(subtree);
        if (subtree->state == CLOSING)
            finish_closing(subtree);
        if (has_credit && subtree->credit_owed) {
            channel_send(&subtree->channel,
                         &(struct message){.type = CREDIT, .value = subtree->credit_owed});
            subtree->credit_owed = 0;
        }
    }
    start_queued_shells(tree);
}

void tree_reaped(struct tree *tree, pid_t pid, int status)
{
    for (struct subtree *subtree = tree->subtrees; subtree < tree->end; subtree++) {
        if (subtree->shell.pid == pid) {
            subtree->shell.pid = 0;
            subtree->shell.status = status;
        }
    }
}

bool tree_is_starting(const struct tree *tree)
{
    for (struct subtree *subtree = tree->subtrees; subtree < tree->end; subtree++) {
        if (subtree->exit_meaning == LOGIN_FAILED && subtree->state != CLOSED)
            return true;
    }
    return false;
}

bool tree_is_done(const struct tree *tree)
{
    for (struct subtree *subtree = tree->subtrees; subtree < tree->end; subtree++) {
        if (subtree->state != CLOSED)
            return false;
    }
    return true;
}

void tree_free(struct tree *tree)
{
    free(tree->subtrees);
}
