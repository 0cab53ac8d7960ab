/* The front end's event loop, and what each failure, signal and timeout means for the job. */
#include "tools/pprun/frontend/frontend.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings/settings.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "tools/pprun/frontend/output_thread.h"
#include "tools/pprun/tree/stdin_forwarding.h"
#include "tools/pprun/tree/tree.h"
#include "tools/pprun/util/signals.h"
#include "tools/pprun/util/system.h"

/* How long the job runs on after a rank has exited with an error. When all ranks reject their
 * arguments, this lets rank 0 print the usage text. */
#define EXIT_DELAY (100 * PPI_MILLISECOND)
/* A secondary failure may be reported before the failure that caused it. This is how long the
 * front end waits for that root cause. */
#define ROOT_CAUSE_DELAY PPI_SECOND

/* When a thousand ranks fail alike, only the first few are printed. */
enum { MAX_PRINTED_FAILURES = 8 };

/* The phases follow each other in this order, and any may be skipped. */
enum phase {
    PREPARING, /* Some host is not ready, so no rank has started. */
    RUNNING,
    FAILING,   /* A rank has failed, and the job will be ended at `delay_end`. */
    REPORTING, /* --timeout has expired, and the hosts have until `delay_end` to report. */
    ENDING,    /* END has been sent. */
};

enum status_state {
    NO_FAILURE,
    PROVISIONAL, /* The status is a secondary failure's. A root cause may replace it. */
    FINAL,
};

struct frontend {
    const struct options *options;
    const struct job *job;
    struct tree tree;
    struct channel output; /* To the output thread. */
    struct sink down, diagnostics;
    struct input_reader input;
    struct poller poller;
    int signals;

    enum phase phase;
    uint64_t delay_end; /* When the running EXIT_DELAY, ROOT_CAUSE_DELAY or report is over. */
    uint64_t timeout_at;
    size_t hosts_ready;
    char *root;

    enum status_state status_state;
    int status;
    int failures;
    bool aborted;
    bool
        may_drop_output; /* After a signal or --timeout, unread output does not keep pprun alive. */

    size_t hosts_reported;
    struct strings ended_hosts; /* The timeout report's lines for the hosts that ended before it. */
};

static void send_to_tree(void *tree, const struct message *message)
{
    tree_send(tree, message);
}

static void end_job(struct frontend *frontend, int signal)
{
    frontend->phase = ENDING;
    frontend->delay_end = 0;
    tree_send(&frontend->tree, &(struct message){.type = END, .value = (uint32_t)signal});
}

static void signal_ranks(struct frontend *frontend, int signal)
{
    tree_send(&frontend->tree, &(struct message){.type = SIGNAL, .value = (uint32_t)signal});
}

static void print_data(struct frontend *frontend, const struct message *message)
{
    sink_printf(frontend->diagnostics, DIAGNOSTIC, 0, "%.*s", (int)message->size, message->data);
}

static bool is_secondary(const struct message *failure)
{
    return failure->type == SECONDARY_FAILURE || failure->type == SECONDARY_ABORT;
}

static bool decides_status(const struct frontend *frontend, const struct message *failure)
{
    if (frontend->status_state != PROVISIONAL)
        return frontend->status_state == NO_FAILURE;
    /* A rank that hears of an abort exits with the abort's code, and is no root cause. */
    const bool follows_abort = frontend->aborted && failure->type == RANK_FAILED &&
                               (int)failure->value == frontend->status;
    return frontend->delay_end && !is_secondary(failure) && !follows_abort;
}

/* Once the job is ending or aborted, ranks fail because of that, and are not worth a message. */
static bool is_consequence(const struct frontend *frontend, const struct message *failure)
{
    if (frontend->phase == ENDING)
        return failure->type != HOST_FAILED;
    return frontend->aborted &&
           (failure->type == RANK_FAILED || failure->type == SECONDARY_FAILURE);
}

static void take_status(struct frontend *frontend, const struct message *failure)
{
    frontend->status = (int)failure->value;
    frontend->status_state = is_secondary(failure) ? PROVISIONAL : FINAL;
    if (failure->type == RANK_KILLED || failure->type == HOST_FAILED)
        frontend->delay_end = 0;
    else
        frontend->delay_end =
            ppi_clock_now() + (is_secondary(failure) ? ROOT_CAUSE_DELAY : EXIT_DELAY);
}

static void on_failure(struct frontend *frontend, const struct message *failure)
{
    const bool keep_going = frontend->options->keep_going;
    const bool is_first = decides_status(frontend, failure);
    if (!is_first && is_consequence(frontend, failure))
        return;
    if (failure->size > 0 && (++frontend->failures <= MAX_PRINTED_FAILURES || keep_going))
        print_data(frontend, failure);
    if (is_first)
        take_status(frontend, failure);

    frontend->aborted |= failure->type == ABORTED || failure->type == SECONDARY_ABORT;
    if (frontend->phase == PREPARING ||
        (frontend->phase == RUNNING && (frontend->aborted || !keep_going)))
        frontend->phase = FAILING;
    if (frontend->phase == RUNNING && is_first)
        tree_send(
            &frontend->tree,
            &(struct message){.type = FIRST_FAILURE, .data = failure->data, .size = failure->size});
    if (frontend->phase == FAILING && !frontend->delay_end)
        end_job(frontend, SIGTERM);
}

static void on_ready(struct frontend *frontend, const struct message *ready)
{
    if (ready->size > 0 && !frontend->root)
        frontend->root = text_copy(ready->data, ready->size);
    if (++frontend->hosts_ready != frontend->job->hosts.count || !frontend->root ||
        frontend->phase != PREPARING)
        return;
    if (frontend->timeout_at)
        sink_printf(frontend->down, TIME_LEFT, 0, "%" PRIu64, ppi_time_until(frontend->timeout_at));
    sink_printf(frontend->down, START, 0, "%s", frontend->root);
    frontend->phase = RUNNING;
}

static void on_report_done(struct frontend *frontend, const struct message *message)
{
    if (message->size > 0 && frontend->phase < REPORTING)
        strings_add(&frontend->ended_hosts, text_copy(message->data, message->size));
    else if (message->size > 0 && frontend->phase == REPORTING)
        print_data(frontend, message);
    if (++frontend->hosts_reported == frontend->job->hosts.count && frontend->phase == REPORTING)
        end_job(frontend, SIGTERM);
}

static void on_message(void *context, const struct message *message)
{
    struct frontend *frontend = context;
    switch (message->type) {
    case READY:
        on_ready(frontend, message);
        break;
    case OUTPUT:
    case DIAGNOSTIC:
        channel_send(&frontend->output, message);
        break;
    case REPORT_DONE:
        on_report_done(frontend, message);
        break;
    case INPUT_WANTED:
        frontend->input.wanted = true;
        break;
    case RANK_FAILED:
    case RANK_KILLED:
    case ABORTED:
    case HOST_FAILED:
    case SECONDARY_FAILURE:
    case SECONDARY_ABORT:
        on_failure(frontend, message);
        break;
    default:
        break;
    }
}

static void on_interrupt(struct frontend *frontend, int signal)
{
    frontend->may_drop_output = true;
    frontend->tree.got_sigterm |= signal == SIGTERM;
    if (frontend->status_state == NO_FAILURE)
        frontend->status = EXIT_SIGNAL_BASE + signal;
    frontend->status_state = FINAL;
    /* timeout(1) and a hang-up each deliver their signal twice, so only a second Ctrl-C kills. */
    end_job(frontend, frontend->phase == ENDING && signal == SIGINT ? SIGKILL : signal);
}

/* Ctrl-Z stops the ranks along with the front end, and `fg` or `bg` resumes them. */
static void suspend(struct frontend *frontend)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    signal_ranks(frontend, SIGSTOP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    signal_ranks(frontend, SIGCONT);
}

static void on_signals(void *context)
{
    struct frontend *frontend = context;
    pid_t pid;
    for (int number; (number = signals_next(frontend->signals, &pid));) {
        if (number == SIGCHLD)
            for (int status; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
                tree_reaped(&frontend->tree, pid, status);
        else if (number == SIGTSTP)
            suspend(frontend);
        else if (number == SIGUSR1 || number == SIGUSR2)
            signal_ranks(frontend, number);
        else
            on_interrupt(frontend, number);
    }
}

static int open_signals(void)
{
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    bool under_nohup = hangup.sa_handler == SIG_IGN;
    return signals_open((const int[]){SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
                                      under_nohup ? 0 : SIGHUP, 0});
}

/* The report comes before the job is ended. Otherwise it would show ranks that wait for peers
 * which pprun has just terminated. */
static void on_timeout(struct frontend *frontend)
{
    /* This status replaces even a failure that --keep-going let pass: the job did not finish. */
    frontend->status = EXIT_TIMEOUT;
    frontend->status_state = FINAL;
    sink_printf(frontend->diagnostics, DIAGNOSTIC, 0, "the job timed out after %s",
                ppi_time_text(frontend->options->timeout).text);
    if (frontend->phase == PREPARING || tree_is_done(&frontend->tree)) {
        end_job(frontend, SIGTERM);
        return;
    }
    for (size_t i = 0; i < frontend->ended_hosts.count; i++)
        sink_printf(frontend->diagnostics, DIAGNOSTIC, 0, "%s", frontend->ended_hosts.items[i]);
    tree_send(&frontend->tree, &(struct message){.type = REPORT_REQUEST});
    frontend->phase = REPORTING;
    frontend->delay_end = ppi_clock_now() + 2 * REPORT_TIME;
}

static void check_deadlines(struct frontend *frontend)
{
    if (deadline_passed(&frontend->delay_end) && frontend->phase >= FAILING)
        end_job(frontend, SIGTERM);
    if (!deadline_passed(&frontend->timeout_at))
        return;
    frontend->may_drop_output = true;
    if (frontend->phase <= RUNNING)
        on_timeout(frontend);
}

/* Waits once, and handles signals and the output thread's failures. */
static void wait_for_events(struct frontend *frontend)
{
    poller_watch(&frontend->poller, frontend->signals, POLLIN, on_signals, frontend);
    channel_watch(&frontend->output, &frontend->poller);
    poller_wait(&frontend->poller);
    for (struct message message; channel_receive(&frontend->output, &message);)
        on_failure(frontend, &message);
}

static void run_iteration(struct frontend *frontend)
{
    /* What the user types after Ctrl-C is meant for the shell. */
    if (frontend->phase != ENDING)
        input_reader_watch(&frontend->input, &frontend->poller);
    tree_watch(&frontend->tree, &frontend->poller);
    poller_wake_at(&frontend->poller, frontend->delay_end);
    poller_wake_at(&frontend->poller, frontend->timeout_at);
    wait_for_events(frontend);

    tree_advance(&frontend->tree, channel_has_credit(&frontend->output));
    if (!tree_is_done(&frontend->tree))
        check_deadlines(frontend);
}

/* Waits for as long as the reader of pprun's output needs. With `may_drop_output`, gives up once
 * the reader has taken nothing for GRACE_PERIOD. */
static void finish_output(struct frontend *frontend)
{
    if (frontend->failures > MAX_PRINTED_FAILURES && !frontend->options->keep_going)
        sink_printf(frontend->diagnostics, DIAGNOSTIC, 0, "and %d more failed",
                    frontend->failures - MAX_PRINTED_FAILURES);
    uint64_t give_up_at = 0;
    bool sent_done = false;
    while (frontend->output.in >= 0 && !deadline_passed(&give_up_at)) {
        const size_t unwritten = frontend->output.uncredited;
        /* DONE waits for the last output, whose write may fail and need a diagnostic. */
        if (unwritten == 0 && !sent_done) {
            channel_send(&frontend->output, &(struct message){.type = DONE});
            sent_done = true;
        }
        if (frontend->may_drop_output && !give_up_at)
            give_up_at = ppi_clock_now() + GRACE_PERIOD;
        poller_wake_at(&frontend->poller, give_up_at);
        if (!sent_done)
            poller_wake_at(&frontend->poller, frontend->timeout_at);
        wait_for_events(frontend);

        if (frontend->output.uncredited < unwritten)
            give_up_at = 0;
        if (frontend->output.uncredited > 0)
            check_deadlines(frontend);
    }
}

/* Only the front end can start the local daemon without a remote shell, and tree_start expects the
 * local host first. */
static void move_local_host_first(struct hosts *hosts)
{
    for (size_t i = 1; i < hosts->count; i++)
        if (hosts->items[i].local) {
            struct host local = hosts->items[i];
            memmove(hosts->items + 1, hosts->items, i * sizeof local);
            hosts->items[0] = local;
        }
}

/* The loss of a daemon ends its whole subtree. With --keep-going the tree is therefore flat, as far
 * as the limit on open files allows. */
static size_t choose_fan_out(const struct frontend *frontend)
{
    enum { OTHER_DESCRIPTORS = 64 };
    const struct hosts *hosts = &frontend->job->hosts;
    const size_t remote = hosts->count - hosts->items[0].local;
    if (!frontend->options->keep_going || remote <= FAN_OUT)
        return ppi_min(remote, FAN_OUT);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    const size_t most = ppi_max(
        tree_max_shells(ppi_max(limit.rlim_max, OTHER_DESCRIPTORS) - OTHER_DESCRIPTORS), FAN_OUT);
    if (most < remote)
        sink_printf(
            frontend->diagnostics, DIAGNOSTIC, 0,
            "warning: some hosts are started through others, and will be lost with them; to "
            "avoid that, raise the hard limit on open files (RLIMIT_NOFILE, ulimit -Hn) to %zu",
            tree_descriptors(remote) + OTHER_DESCRIPTORS);
    return ppi_min(most, remote);
}

static void start_tree(struct frontend *frontend)
{
    struct ppi_settings settings;
    job_load_settings(frontend->job, &settings);
    const size_t fan_out = choose_fan_out(frontend);
    tree_start(&frontend->tree, frontend->job, 0, fan_out, &settings,
               (struct sink){on_message, frontend});
    ppi_settings_free(&settings);
    /* The limit rises only after the local daemon has started, because its ranks inherit it. */
    if (fan_out > FAN_OUT)
        ppi_descriptors_reserve(tree_descriptors(fan_out - FAN_OUT));
}

int frontend_run(const struct options *options, struct job *job)
{
    struct frontend frontend = {.options = options, .job = job, .signals = open_signals()};
    frontend.diagnostics = channel_sink(&frontend.output);
    frontend.down = frontend.input.down = (struct sink){send_to_tree, &frontend.tree};
    frontend.timeout_at = options->timeout ? ppi_clock_now() + options->timeout : 0;

    move_local_host_first(&job->hosts);
    ppi_descriptors_reserve(OUTPUT_THREAD_DESCRIPTORS +
                            tree_descriptors(ppi_min(job->hosts.count, FAN_OUT)));
    struct output_thread *output_thread = output_thread_open(&frontend.output, options->label);
    start_tree(&frontend);
    while (tree_is_starting(&frontend.tree))
        run_iteration(&frontend);
    /* The thread starts after the last fork, because the child of a process with threads may not
     * allocate memory. No rank has started yet, so no output has been held up. */
    output_thread_start(output_thread);
    while (!tree_is_done(&frontend.tree))
        run_iteration(&frontend);

    finish_output(&frontend);
    /* A thread that is still blocked in write cannot be joined. */
    if (frontend.output.in >= 0)
        _exit(frontend.status);
    output_thread_join(output_thread);

    tree_free(&frontend.tree);
    channel_close(&frontend.output);
    poller_free(&frontend.poller);
    strings_free(&frontend.ended_hosts);
    free(frontend.root);
    return frontend.status;
}
