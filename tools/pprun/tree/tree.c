/* The life of each branch of the tree, from starting its remote shell to reaping it. */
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

enum branch_state {
    CONNECTING, /* Until the greeting. */
    PREPARING,  /* Until the daemon's first word on the job. */
    RUNNING,
    CLOSING, /* The daemon has had its say, and the shell should exit. */
    CLOSED,
};

/* One daemon, and the hosts that it starts in turn. */
struct branch {
    struct tree *tree;
    const struct host *hosts;
    size_t host_count;
    enum branch_state state;
    struct shell shell;
    struct channel channel;
    uint64_t deadline;
    uint32_t credit_owed;
    bool greeted, finished;
    const char *trouble; /* Why we gave up on it, if we did. */
};

/* The spare ones are for the local branch, and for the other ends of a new branch's pipes. */
enum { BRANCH_DESCRIPTORS = 3, SPARE_BRANCHES = 2 };

size_t tree_descriptors(size_t shells)
{
    return BRANCH_DESCRIPTORS * (shells + SPARE_BRANCHES);
}

size_t tree_most_shells(size_t descriptors)
{
    return ppi_max(descriptors / BRANCH_DESCRIPTORS, SPARE_BRANCHES) - SPARE_BRANCHES;
}

static void start_branch(struct tree *tree, const struct host *hosts, size_t count)
{
    struct branch *branch = &tree->branches[tree->count++];
    *branch = (struct branch){.tree = tree,
                              .hosts = hosts,
                              .host_count = count,
                              .deadline = ppi_clock_now() + tree->start_timeout};
    if (remote_shell_start(&branch->shell, tree->job, hosts, &branch->channel))
        return;
    branch->state = CLOSED;
    sink_printf(tree->up, HOST_FAILED, EXIT_FAILURE, "cannot start a process for %s: %s",
                hosts->name, ppi_errno_text(errno).text);
}

bool tree_is_starting(const struct tree *tree)
{
    return tree->count < tree->width && !tree->ending;
}

static void start_more_branches(struct tree *tree)
{
    const struct hosts *hosts = &tree->job->hosts;
    size_t logins = 0;
    for (size_t i = 0; i < tree->count; i++)
        logins += tree->branches[i].state == CONNECTING && !tree->branches[i].hosts->local;
    while (tree_is_starting(tree) && logins < FAN_OUT) {
        const struct host *first = tree->next_host;
        const size_t left = (size_t)(hosts->items + hosts->count - first);
        const size_t share = first->local ? 1 : left / (tree->width - tree->count);
        tree->next_host += share;
        logins += !first->local;
        start_branch(tree, first, share);
    }
}

void tree_start(struct tree *tree, const struct job *job, size_t first, size_t fan_out,
                const struct ppi_settings *settings, struct sink up)
{
    const size_t hosts = job->hosts.count - first;
    const bool has_local = hosts > 0 && job->hosts.items[first].local;
    *tree = (struct tree){.job = job,
                          .up = up,
                          .start_timeout = settings->bootstrap_timeout,
                          .peer_timeout = settings->peer_timeout,
                          .width = ppi_min(hosts, fan_out + has_local),
                          .next_host = job->hosts.items + first};
    tree->branches = allocate(ppi_max(tree->width, 1), sizeof *tree->branches);
    start_more_branches(tree);
}

static void begin_closing(struct branch *branch)
{
    branch->state = CLOSING;
    branch->deadline = ppi_clock_now() + GRACE_PERIOD;
    channel_close(&branch->channel);
}

static void give_up(struct branch *branch, const char *trouble)
{
    branch->trouble = trouble;
    begin_closing(branch);
    if (branch->shell.pid)
        kill(branch->shell.pid, SIGKILL);
}

static bool holds_rank_zero(const struct branch *branch)
{
    for (size_t i = 0; i < branch->host_count; i++)
        if (branch->hosts[i].first_rank == 0)
            return true;
    return false;
}

void tree_send(struct tree *tree, const struct message *message)
{
    tree->ending |= message->type == END;
    for (struct branch *branch = tree->branches; branch < tree->branches + tree->count; branch++) {
        if (branch->state == CONNECTING && message->type == END) {
            branch->finished = true;
            shell_free(&branch->shell);
            give_up(branch, NULL);
        } else if (branch->greeted && (message->type != INPUT || holds_rank_zero(branch))) {
            channel_send(&branch->channel, message);
            channel_flush(&branch->channel);
        }
    }
}

static void on_shell_errors(void *context)
{
    shell_listen(context);
}

void tree_watch(struct tree *tree, struct poller *poller)
{
    for (struct branch *branch = tree->branches; branch < tree->branches + tree->count; branch++) {
        channel_watch(&branch->channel, poller);
        poller_watch(poller, branch->shell.errors, POLLIN, on_shell_errors, &branch->shell);
        poller_wake_at(poller, branch->state == CLOSING && !branch->shell.pid ? ppi_clock_now()
                                                                              : branch->deadline);
    }
}

static void send_job(struct branch *branch)
{
    struct buffer job = {0};
    job_encode(branch->tree->job, branch->hosts, branch->host_count, &job);
    channel_send(&branch->channel,
                 &(struct message){.type = JOB, .data = job.data, .size = job.size});
    buffer_free(&job);
}

/* Login scripts may print anything first, and may read stdin: so nothing is sent until then. */
static void look_for_greeting(struct branch *branch)
{
    struct buffer *received = &branch->channel.received;
    size_t length = strlen(GREETING);
    if (received->size < length)
        return;
    const char *start =
        memmem(received->data, received->size, GREETING_START, strlen(GREETING_START));
    size_t banner = start ? (size_t)(start - received->data) : received->size - length;
    shell_keep_banner(&branch->shell, received->data, banner);
    buffer_consume(received, banner);
    if (!start || received->size < length)
        return;
    if (memcmp(received->data, GREETING, length) != 0) {
        give_up(branch, "it has another version of pprun");
        return;
    }
    buffer_consume(received, length);
    buffer_free(&branch->shell.banner);
    branch->greeted = true;
    branch->state = PREPARING;
    send_job(branch);
}

static void take_messages(struct branch *branch)
{
    struct message message;
    while (channel_receive(&branch->channel, &message)) {
        branch->state = RUNNING;
        branch->deadline = 0;
        if (message.type == DONE) {
            branch->finished = true;
            begin_closing(branch);
        } else {
            branch->credit_owed += message.type == OUTPUT ? (uint32_t)message.size : 0;
            branch->tree->up.deliver(branch->tree->up.context, &message);
        }
    }
}

static bool shell_was_killed(const struct branch *branch)
{
    return !branch->shell.pid && WIFSIGNALED(branch->shell.status);
}

static void check_health(struct branch *branch)
{
    struct channel *channel = &branch->channel;
    if (branch->greeted)
        channel_beat(channel);
    /* No network lies between us and a daemon on this host, so its silence means only load. */
    bool must_answer = branch->tree->ending || (branch->state == RUNNING && !branch->hosts->local);
    if (!must_answer)
        channel->silent_beats = 0;

    if (channel->garbled) {
        give_up(branch, "something other than pprun wrote to its remote shell's stdout");
    } else if (channel->in < 0 || shell_was_killed(branch)) {
        /* A killed script's child may hold the pipes still. Closing them ends its daemon. */
        if (!branch->greeted)
            shell_keep_banner(&branch->shell, channel->received.data, channel->received.size);
        begin_closing(branch);
    } else if (channel_is_silent(channel, branch->tree->peer_timeout)) {
        give_up(branch, "it has stopped answering");
    } else if (deadline_passed(&branch->deadline)) {
        give_up(branch, "it was not ready in time; check that you can log in there without a "
                        "prompt, or raise PP_BOOTSTRAP_TIMEOUT");
    }
}

static char *describe_trouble(const struct branch *branch)
{
    int status = branch->shell.status;
    if (branch->trouble)
        return text_format("%s", branch->trouble);
    if (branch->hosts->local)
        return text_format("its daemon died");
    const char *shell = branch->tree->job->remote_shell;
    if (WIFSIGNALED(status))
        return text_format("%s was killed by signal %d", shell, WTERMSIG(status));
    if (branch->greeted)
        return text_format("its daemon died, or the connection was cut");
    if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return text_format("%s exited with status %d; check that it exists, and that every host "
                           "has pprun at %s",
                           shell, EXIT_NOT_FOUND, own_path());
    return text_format("%s exited with status %d", shell, WEXITSTATUS(status));
}

static void report_loss(const struct branch *branch, const char *said)
{
    char *trouble = describe_trouble(branch);
    char *others = branch->host_count > 1 && branch->greeted
                       ? text_format(" and %zu more behind it", branch->host_count - 1)
                       : NULL;
    sink_printf(branch->tree->up, HOST_FAILED, EXIT_FAILURE, "%s host %s%s: %s%s",
                branch->greeted ? "lost" : "cannot start on", branch->hosts->name,
                others ? others : "", trouble, said);
    free(others);
    free(trouble);
}

static void finish_closing(struct branch *branch)
{
    if (branch->shell.pid && !deadline_passed(&branch->deadline))
        return;
    if (branch->shell.pid) {
        kill(branch->shell.pid, SIGKILL);
        branch->shell.pid = 0;
        branch->trouble = branch->trouble ? branch->trouble : "its remote shell closed its stdout";
    }
    branch->state = CLOSED;
    branch->deadline = 0;
    shell_listen(&branch->shell);
    char *said = shell_quotation(&branch->shell);
    shell_free(&branch->shell);
    /* A scheduler that ends a job sends SIGTERM to each of its processes, the shells included. */
    bool expected = branch->tree->terminated && !branch->trouble;
    if (!branch->finished && !expected)
        report_loss(branch, said);
    else if (branch->finished && *said)
        sink_printf(branch->tree->up, DIAGNOSTIC, 0, "from %s:%s", branch->hosts->name, said);
    free(said);
}

void tree_advance(struct tree *tree, bool has_credit)
{
    for (struct branch *branch = tree->branches; branch < tree->branches + tree->count; branch++) {
        if (branch->state == CONNECTING)
            look_for_greeting(branch);
        if (branch->state == PREPARING || branch->state == RUNNING)
            take_messages(branch);
        if (branch->state < CLOSING)
            check_health(branch);
        if (branch->state == CLOSING)
            finish_closing(branch);
        if (has_credit && branch->credit_owed) {
            channel_send(&branch->channel,
                         &(struct message){.type = CREDIT, .value = branch->credit_owed});
            branch->credit_owed = 0;
        }
    }
    start_more_branches(tree);
}

void tree_reaped(struct tree *tree, pid_t pid, int status)
{
    for (struct branch *branch = tree->branches; branch < tree->branches + tree->count; branch++)
        if (branch->shell.pid == pid) {
            branch->shell.pid = 0;
            branch->shell.status = status;
        }
}

bool tree_is_done(const struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->branches[i].state != CLOSED)
            return false;
    return !tree_is_starting(tree);
}

void tree_free(struct tree *tree)
{
    free(tree->branches);
}
