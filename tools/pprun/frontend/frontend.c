/* The head's event loop, and what each failure, signal and timeout means for the job. */
#include "tools/pprun/frontend/frontend.h"

#include <inttypes.h>
#include <signal.h>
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
#include "tools/pprun/util/system.h"

/* After an exit, this lets rank 0 print the usage text about which all the ranks are failing. */
#define SETTLING_TIME (100 * PPI_MILLISECOND)
/* A victim's news may overtake that of the peer that it lost. This is how long we wait for that. */
#define CULPRIT_TIME PPI_SECOND

/* When a thousand ranks fail alike, the first few say it all. */
enum { MAX_REPORTS = 8 };

struct frontend {
    const struct options *options;
    const struct job *job;
    struct tree tree;
    struct channel printer;
    struct sink notes;
    struct input_reader input;
    struct poller poller;
    int signals;

    size_t hosts_ready;
    char *root;
    bool started;

    bool has_status;
    int status;
    bool awaits_culprit; /* The status is a victim's, until settled_at. */
    bool aborted, must_end, ending;
    int reports;
    uint64_t settled_at, timeout_at;
    bool calls_roll;
    size_t hosts_called;
    struct strings ended_hosts; /* A sentence on each, in case there is a roll call. */
    bool in_a_hurry;            /* Output that nobody reads is no reason to stay. */
};

static void to_tree(void *context, const struct message *message)
{
    tree_send(context, message);
}

static void end_job(struct frontend *frontend, int signal)
{
    frontend->ending = true;
    frontend->settled_at = 0;
    tree_send(&frontend->tree, &(struct message){.type = END, .value = (uint32_t)signal});
}

static void signal_ranks(struct frontend *frontend, int signal)
{
    tree_send(&frontend->tree, &(struct message){.type = SIGNAL, .value = (uint32_t)signal});
}

static void report(struct frontend *frontend, const struct message *news)
{
    if (news->size == 0)
        return;
    if (++frontend->reports <= MAX_REPORTS || frontend->options->keep_going)
        sink_printf(frontend->notes, DIAGNOSTIC, 0, "%.*s", (int)news->size, news->data);
}

static void take_status(struct frontend *frontend, const struct message *news, bool from_victim)
{
    bool is_a_death = news->type == RANK_KILLED || news->type == HOST_FAILED;
    frontend->has_status = true;
    frontend->status = (int)news->value;
    frontend->awaits_culprit = from_victim;
    frontend->settled_at =
        is_a_death ? 0 : ppi_clock_now() + (from_victim ? CULPRIT_TIME : SETTLING_TIME);
}

static void on_bad_news(struct frontend *frontend, const struct message *news)
{
    bool from_victim = news->type == SECONDARY_FAILURE || news->type == SECONDARY_ABORT;
    bool is_an_abort = news->type == ABORTED || news->type == SECONDARY_ABORT;
    /* Ranks that hear of an abort exit with its code. */
    bool is_an_echo =
        frontend->aborted && news->type == RANK_FAILED && (int)news->value == frontend->status;
    bool is_first = !frontend->has_status || (frontend->awaits_culprit && frontend->settled_at &&
                                              !from_victim && !is_an_echo);
    /* Once the job is ending or aborted, ranks fail because of that. */
    bool is_a_consequence =
        frontend->ending
            ? news->type != HOST_FAILED
            : frontend->aborted && (news->type == RANK_FAILED || news->type == SECONDARY_FAILURE);
    if (is_a_consequence && !is_first)
        return;
    report(frontend, news);
    frontend->aborted |= is_an_abort;
    frontend->must_end |= frontend->aborted || !frontend->options->keep_going || !frontend->started;
    if (is_first)
        take_status(frontend, news, from_victim);
    if (is_first && !frontend->must_end)
        tree_send(&frontend->tree,
                  &(struct message){.type = FIRST_FAILURE, .data = news->data, .size = news->size});
    if (frontend->must_end && !frontend->settled_at)
        end_job(frontend, SIGTERM);
}

static void on_ready(struct frontend *frontend, const struct message *ready)
{
    if (ready->size > 0 && !frontend->root)
        frontend->root = text_copy(ready->data, ready->size);
    if (++frontend->hosts_ready != frontend->job->hosts.count || !frontend->root ||
        frontend->ending)
        return;
    if (frontend->timeout_at)
        sink_printf(frontend->input.down, TIME_LEFT, 0, "%" PRIu64,
                    ppi_time_until(frontend->timeout_at));
    tree_send(
        &frontend->tree,
        &(struct message){.type = START, .data = frontend->root, .size = strlen(frontend->root)});
    frontend->started = true;
}

static void on_roll_called(struct frontend *frontend, const struct message *message)
{
    if (message->size > 0 && !frontend->calls_roll)
        strings_add(&frontend->ended_hosts, text_copy(message->data, message->size));
    else if (message->size > 0 && !frontend->ending)
        sink_printf(frontend->notes, DIAGNOSTIC, 0, "%.*s", (int)message->size, message->data);
    if (++frontend->hosts_called == frontend->job->hosts.count && frontend->calls_roll &&
        !frontend->ending)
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
        channel_send(&frontend->printer, message);
        break;
    case REPORT_DONE:
        on_roll_called(frontend, message);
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
        on_bad_news(frontend, message);
        break;
    default:
        break;
    }
}

static void on_interrupt(struct frontend *frontend, int signal)
{
    frontend->in_a_hurry = true;
    frontend->tree.terminated |= signal == SIGTERM;
    if (!frontend->has_status)
        frontend->status = EXIT_SIGNAL_BASE + signal;
    frontend->has_status = true;
    /* timeout(1) and hang-ups send their one signal twice, so only Ctrl-C counts as insisting. */
    end_job(frontend, frontend->ending && signal == SIGINT ? SIGKILL : signal);
}

/* Ctrl-Z stops the ranks with us, and `fg` or `bg` resumes them. */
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

/* The job ends only afterwards, or the ranks would be waiting for the dead. */
static void begin_roll_call(struct frontend *frontend)
{
    sink_printf(frontend->notes, DIAGNOSTIC, 0, "the job timed out after %s",
                ppi_time_text(frontend->options->timeout).text);
    if (!frontend->started || tree_is_done(&frontend->tree)) {
        end_job(frontend, SIGTERM);
        return;
    }
    for (size_t i = 0; i < frontend->ended_hosts.count; i++)
        sink_printf(frontend->notes, DIAGNOSTIC, 0, "%s", frontend->ended_hosts.items[i]);
    tree_send(&frontend->tree, &(struct message){.type = REPORT_REQUEST});
    frontend->calls_roll = true;
    frontend->settled_at = ppi_clock_now() + 2 * REPORT_TIME;
}

static void check_deadlines(struct frontend *frontend)
{
    if (deadline_passed(&frontend->settled_at) && frontend->must_end)
        end_job(frontend, SIGTERM);
    if (!deadline_passed(&frontend->timeout_at))
        return;
    frontend->in_a_hurry = true;
    if (frontend->ending || frontend->must_end)
        return;
    /* Even after a failure that --keep-going let pass: the job did not finish. */
    frontend->has_status = true;
    frontend->status = EXIT_TIMEOUT;
    frontend->awaits_culprit = false;
    frontend->must_end = true;
    begin_roll_call(frontend);
}

static void wait_for_events(struct frontend *frontend)
{
    poller_watch(&frontend->poller, frontend->signals, POLLIN, on_signals, frontend);
    channel_watch(&frontend->printer, &frontend->poller);
    poller_wait(&frontend->poller);
}

/* Runs the event loop for as long as `goes_on` says. */
static void run_job(struct frontend *frontend, bool (*goes_on)(const struct tree *tree))
{
    while (goes_on(&frontend->tree)) {
        /* What is typed after Ctrl-C is meant for the shell. */
        if (!frontend->ending)
            input_reader_watch(&frontend->input, &frontend->poller);
        tree_watch(&frontend->tree, &frontend->poller);
        poller_wake_at(&frontend->poller, frontend->settled_at);
        poller_wake_at(&frontend->poller, frontend->timeout_at);
        wait_for_events(frontend);

        for (struct message message; channel_receive(&frontend->printer, &message);)
            on_bad_news(frontend, &message);
        tree_advance(&frontend->tree, channel_has_credit(&frontend->printer));
        if (!tree_is_done(&frontend->tree))
            check_deadlines(frontend);
    }
}

static bool is_running(const struct tree *tree)
{
    return !tree_is_done(tree);
}

/* Waits as long as the reader of our output takes, unless we were told to stop and it has taken
 * nothing for GRACE. */
static void finish_printing(struct frontend *frontend)
{
    if (frontend->reports > MAX_REPORTS && !frontend->options->keep_going)
        sink_printf(frontend->notes, DIAGNOSTIC, 0, "and %d more failed",
                    frontend->reports - MAX_REPORTS);
    uint64_t give_up_at = 0;
    bool said_done = false;
    while (frontend->printer.in >= 0 && !deadline_passed(&give_up_at)) {
        size_t unprinted = frontend->printer.uncredited;
        /* Not sooner, because writing the last of the output may fail and need a note. */
        if (unprinted == 0 && !said_done) {
            channel_send(&frontend->printer, &(struct message){.type = DONE});
            said_done = true;
        }
        if (frontend->in_a_hurry && !give_up_at)
            give_up_at = ppi_clock_now() + GRACE_PERIOD;
        poller_wake_at(&frontend->poller, give_up_at);
        if (!said_done)
            poller_wake_at(&frontend->poller, frontend->timeout_at);
        wait_for_events(frontend);

        for (struct message message; channel_receive(&frontend->printer, &message);)
            on_bad_news(frontend, &message);
        if (frontend->printer.uncredited < unprinted)
            give_up_at = 0;
        if (frontend->printer.uncredited > 0)
            check_deadlines(frontend);
    }
}

/* No other host's daemon could start this host's without a remote shell. */
static void move_local_host_first(struct hosts *hosts)
{
    for (size_t i = 1; i < hosts->count; i++)
        if (hosts->items[i].local) {
            struct host local = hosts->items[i];
            memmove(hosts->items + 1, hosts->items, i * sizeof local);
            hosts->items[0] = local;
        }
}

/* A daemon's loss ends the daemons below it, which matters only to a job that keeps going. */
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
        tree_most_shells(ppi_max(limit.rlim_max, OTHER_DESCRIPTORS) - OTHER_DESCRIPTORS), FAN_OUT);
    if (most < remote)
        sink_printf(
            frontend->notes, DIAGNOSTIC, 0,
            "warning: some hosts are started through others, and will be lost with them; to "
            "avoid that, raise the hard limit on open files (RLIMIT_NOFILE, ulimit -Hn) to %zu",
            tree_descriptors(remote) + OTHER_DESCRIPTORS);
    return ppi_min(most, remote);
}

int frontend_run(const struct options *options, struct job *job)
{
    struct frontend frontend = {.options = options, .job = job, .signals = open_signals()};
    frontend.notes = channel_sink(&frontend.printer);
    frontend.input.down = (struct sink){to_tree, &frontend.tree};
    frontend.timeout_at = options->timeout ? ppi_clock_now() + options->timeout : 0;

    struct ppi_settings settings;
    job_load_settings(job, &settings);
    move_local_host_first(&job->hosts);
    ppi_descriptors_reserve(PRINTER_DESCRIPTORS +
                            tree_descriptors(ppi_min(job->hosts.count, FAN_OUT)));
    struct printer *printer = printer_open(&frontend.printer, options->label);
    const size_t fan_out = choose_fan_out(&frontend);
    tree_start(&frontend.tree, job, 0, fan_out, &settings, (struct sink){on_message, &frontend});
    ppi_settings_free(&settings);
    /* After this host's daemon has started, whose ranks inherit the limit. */
    if (fan_out > FAN_OUT)
        ppi_descriptors_reserve(tree_descriptors(fan_out - FAN_OUT));
    run_job(&frontend, tree_is_starting);
    /* Only now, so that no fork happens beside a second thread. No rank has started yet. */
    printer_start(printer);

    run_job(&frontend, is_running);
    finish_printing(&frontend);
    if (frontend.printer.in >= 0)
        _exit(frontend.status);
    printer_join(printer);

    tree_free(&frontend.tree);
    channel_close(&frontend.printer);
    poller_free(&frontend.poller);
    strings_free(&frontend.ended_hosts);
    free(frontend.root);
    return frontend.status;
}
