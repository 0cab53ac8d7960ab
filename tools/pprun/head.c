/* The head's event loop, and what each failure, signal and timeout means for the job. */
#include "head.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings/settings.h"
#include "bootstrap/deadline.h"
#include "input.h"
#include "printer.h"
#include "system.h"
#include "system/descriptors.h"
#include "tree.h"

/* After an exit, this lets rank 0 print the usage text about which all the ranks are failing. */
#define SETTLING_TIME (100 * PPI_MILLISECOND)
/* A victim's news may overtake that of the peer that it lost. This is how long we wait for that. */
#define CULPRIT_TIME PPI_SECOND

/* When a thousand ranks fail alike, the first few say it all. */
enum { MAX_REPORTS = 8 };

struct head {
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

static void end_job(struct head *head, int signal)
{
    head->ending = true;
    head->settled_at = 0;
    tree_send(&head->tree, &(struct message){.type = END, .value = (uint32_t)signal});
}

static void signal_ranks(struct head *head, int signal)
{
    tree_send(&head->tree, &(struct message){.type = SIGNAL, .value = (uint32_t)signal});
}

static void report(struct head *head, const struct message *news)
{
    if (news->size == 0)
        return;
    if (++head->reports <= MAX_REPORTS || head->options->keep_going)
        sink_say(head->notes, NOTE, 0, "%.*s", (int)news->size, news->data);
}

static void take_status(struct head *head, const struct message *news, bool from_victim)
{
    bool is_a_death = news->type == RANK_KILLED || news->type == HOST_FAILED;
    head->has_status = true;
    head->status = (int)news->value;
    head->awaits_culprit = from_victim;
    head->settled_at =
        is_a_death ? 0 : ppi_clock_now() + (from_victim ? CULPRIT_TIME : SETTLING_TIME);
}

static void on_bad_news(struct head *head, const struct message *news)
{
    bool from_victim = news->type == VICTIM_FAILED || news->type == VICTIM_ABORTED;
    bool is_an_abort = news->type == ABORTED || news->type == VICTIM_ABORTED;
    /* Ranks that hear of an abort exit with its code. */
    bool is_an_echo =
        head->aborted && news->type == RANK_FAILED && (int)news->value == head->status;
    bool is_first = !head->has_status ||
                    (head->awaits_culprit && head->settled_at && !from_victim && !is_an_echo);
    /* Once the job is ending or aborted, ranks fail because of that. */
    bool is_a_consequence =
        head->ending ? news->type != HOST_FAILED
                     : head->aborted && (news->type == RANK_FAILED || news->type == VICTIM_FAILED);
    if (is_a_consequence && !is_first)
        return;
    report(head, news);
    head->aborted |= is_an_abort;
    head->must_end |= head->aborted || !head->options->keep_going || !head->started;
    if (is_first)
        take_status(head, news, from_victim);
    if (is_first && !head->must_end)
        tree_send(&head->tree,
                  &(struct message){.type = FIRST_FAILURE, .data = news->data, .size = news->size});
    if (head->must_end && !head->settled_at)
        end_job(head, SIGTERM);
}

static void on_ready(struct head *head, const struct message *ready)
{
    if (ready->size > 0 && !head->root)
        head->root = text_copy(ready->data, ready->size);
    if (++head->hosts_ready != head->job->hosts.count || !head->root || head->ending)
        return;
    if (head->timeout_at)
        sink_say(head->input.down, TIME_LEFT, 0, "%" PRIu64, ppi_time_until(head->timeout_at));
    tree_send(&head->tree,
              &(struct message){.type = START, .data = head->root, .size = strlen(head->root)});
    head->started = true;
}

static void on_roll_called(struct head *head, const struct message *message)
{
    if (message->size > 0 && !head->calls_roll)
        strings_add(&head->ended_hosts, text_copy(message->data, message->size));
    else if (message->size > 0 && !head->ending)
        sink_say(head->notes, NOTE, 0, "%.*s", (int)message->size, message->data);
    if (++head->hosts_called == head->job->hosts.count && head->calls_roll && !head->ending)
        end_job(head, SIGTERM);
}

static void on_message(void *context, const struct message *message)
{
    struct head *head = context;
    switch (message->type) {
    case READY:
        on_ready(head, message);
        break;
    case OUTPUT:
    case NOTE:
        channel_send(&head->printer, message);
        break;
    case ROLL_CALLED:
        on_roll_called(head, message);
        break;
    case INPUT_WANTED:
        head->input.wanted = true;
        break;
    case RANK_FAILED:
    case RANK_KILLED:
    case ABORTED:
    case HOST_FAILED:
    case VICTIM_FAILED:
    case VICTIM_ABORTED:
        on_bad_news(head, message);
        break;
    default:
        break;
    }
}

static void on_interrupt(struct head *head, int signal)
{
    head->in_a_hurry = true;
    head->tree.terminated |= signal == SIGTERM;
    if (!head->has_status)
        head->status = EXIT_SIGNAL_BASE + signal;
    head->has_status = true;
    /* timeout(1) and hang-ups send their one signal twice, so only Ctrl-C counts as insisting. */
    end_job(head, head->ending && signal == SIGINT ? SIGKILL : signal);
}

/* Ctrl-Z stops the ranks with us, and `fg` or `bg` resumes them. */
static void suspend(struct head *head)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    signal_ranks(head, SIGSTOP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    signal_ranks(head, SIGCONT);
}

static void on_signals(void *context)
{
    struct head *head = context;
    pid_t pid;
    for (int number; (number = signals_next(head->signals, &pid));) {
        if (number == SIGCHLD)
            for (int status; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
                tree_reaped(&head->tree, pid, status);
        else if (number == SIGTSTP)
            suspend(head);
        else if (number == SIGUSR1 || number == SIGUSR2)
            signal_ranks(head, number);
        else
            on_interrupt(head, number);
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
static void begin_roll_call(struct head *head)
{
    sink_say(head->notes, NOTE, 0, "the job timed out after %s",
             ppi_time_text(head->options->timeout).text);
    if (!head->started || tree_is_done(&head->tree)) {
        end_job(head, SIGTERM);
        return;
    }
    for (size_t i = 0; i < head->ended_hosts.count; i++)
        sink_say(head->notes, NOTE, 0, "%s", head->ended_hosts.items[i]);
    tree_send(&head->tree, &(struct message){.type = ROLL_CALL});
    head->calls_roll = true;
    head->settled_at = ppi_clock_now() + 2 * ROLL_CALL_TIME;
}

static void check_deadlines(struct head *head)
{
    if (deadline_passed(&head->settled_at) && head->must_end)
        end_job(head, SIGTERM);
    if (!deadline_passed(&head->timeout_at))
        return;
    head->in_a_hurry = true;
    if (head->ending || head->must_end)
        return;
    /* Even after a failure that --keep-going let pass: the job did not finish. */
    head->has_status = true;
    head->status = EXIT_TIMEOUT;
    head->awaits_culprit = false;
    head->must_end = true;
    begin_roll_call(head);
}

static void wait_for_events(struct head *head)
{
    poller_watch(&head->poller, head->signals, POLLIN, on_signals, head);
    channel_watch(&head->printer, &head->poller);
    poller_wait(&head->poller);
}

/* Runs the event loop for as long as `goes_on` says. */
static void run_job(struct head *head, bool (*goes_on)(const struct tree *tree))
{
    while (goes_on(&head->tree)) {
        /* What is typed after Ctrl-C is meant for the shell. */
        if (!head->ending)
            input_reader_watch(&head->input, &head->poller);
        tree_watch(&head->tree, &head->poller);
        poller_wake_at(&head->poller, head->settled_at);
        poller_wake_at(&head->poller, head->timeout_at);
        wait_for_events(head);

        for (struct message message; channel_receive(&head->printer, &message);)
            on_bad_news(head, &message);
        tree_advance(&head->tree, channel_has_credit(&head->printer));
        if (!tree_is_done(&head->tree))
            check_deadlines(head);
    }
}

static bool is_running(const struct tree *tree)
{
    return !tree_is_done(tree);
}

/* Waits as long as the reader of our output takes, unless we were told to stop and it has taken
 * nothing for GRACE. */
static void finish_printing(struct head *head)
{
    if (head->reports > MAX_REPORTS && !head->options->keep_going)
        sink_say(head->notes, NOTE, 0, "and %d more failed", head->reports - MAX_REPORTS);
    uint64_t give_up_at = 0;
    bool said_done = false;
    while (head->printer.in >= 0 && !deadline_passed(&give_up_at)) {
        size_t unprinted = head->printer.uncredited;
        /* Not sooner, because writing the last of the output may fail and need a note. */
        if (unprinted == 0 && !said_done) {
            channel_send(&head->printer, &(struct message){.type = DONE});
            said_done = true;
        }
        if (head->in_a_hurry && !give_up_at)
            give_up_at = ppi_clock_now() + GRACE;
        poller_wake_at(&head->poller, give_up_at);
        if (!said_done)
            poller_wake_at(&head->poller, head->timeout_at);
        wait_for_events(head);

        for (struct message message; channel_receive(&head->printer, &message);)
            on_bad_news(head, &message);
        if (head->printer.uncredited < unprinted)
            give_up_at = 0;
        if (head->printer.uncredited > 0)
            check_deadlines(head);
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
static size_t choose_fan_out(const struct head *head)
{
    enum { OTHER_DESCRIPTORS = 64 };
    const struct hosts *hosts = &head->job->hosts;
    const size_t remote = hosts->count - hosts->items[0].local;
    if (!head->options->keep_going || remote <= FAN_OUT)
        return ppi_min(remote, FAN_OUT);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    const size_t most = ppi_max(
        tree_most_shells(ppi_max(limit.rlim_max, OTHER_DESCRIPTORS) - OTHER_DESCRIPTORS), FAN_OUT);
    if (most < remote)
        sink_say(
            head->notes, NOTE, 0,
            "warning: some hosts are started through others, and will be lost with them; to "
            "avoid that, raise the hard limit on open files (RLIMIT_NOFILE, ulimit -Hn) to %zu",
            tree_descriptors(remote) + OTHER_DESCRIPTORS);
    return ppi_min(most, remote);
}

int head_run(const struct options *options, struct job *job)
{
    struct head head = {.options = options, .job = job, .signals = open_signals()};
    head.notes = channel_sink(&head.printer);
    head.input.down = (struct sink){to_tree, &head.tree};
    head.timeout_at = options->timeout ? ppi_clock_now() + options->timeout : 0;

    struct ppi_settings settings;
    job_load_settings(job, &settings);
    move_local_host_first(&job->hosts);
    ppi_descriptors_reserve(PRINTER_DESCRIPTORS +
                            tree_descriptors(ppi_min(job->hosts.count, FAN_OUT)));
    struct printer *printer = printer_open(&head.printer, options->label);
    const size_t fan_out = choose_fan_out(&head);
    tree_start(&head.tree, job, 0, fan_out, &settings, (struct sink){on_message, &head});
    ppi_settings_free(&settings);
    /* After this host's daemon has started, whose ranks inherit the limit. */
    if (fan_out > FAN_OUT)
        ppi_descriptors_reserve(tree_descriptors(fan_out - FAN_OUT));
    run_job(&head, tree_is_starting);
    /* Only now, so that no fork happens beside a second thread. No rank has started yet. */
    printer_start(printer);

    run_job(&head, is_running);
    finish_printing(&head);
    if (head.printer.in >= 0)
        _exit(head.status);
    printer_join(printer);

    tree_free(&head.tree);
    channel_close(&head.printer);
    poller_free(&head.poller);
    strings_free(&head.ended_hosts);
    free(head.root);
    return head.status;
}
