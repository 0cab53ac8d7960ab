/* Manages a daemon's ranks, from their fork to the last line of their output. */
#include "tools/pprun/daemon/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "system/descriptors.h"
#include "tools/pprun/daemon/rank_output.h"
#include "tools/pprun/daemon/root_port.h"
#include "tools/pprun/tree/channel.h"
#include "tools/pprun/util/signals.h"
#include "tools/pprun/util/system.h"

/* Between batches the daemon reads its messages and sends its heartbeats. */
enum { STARTS_PER_ITERATION = 16, NOTIFICATIONS_PER_ITERATION = 4096 };
/* When every rank of a host forgets pp_close, only the first few are named. */
enum { MAX_WARNINGS = 8 };

struct rank {
    pid_t pid;      /* It is also the id of the rank's process group. 0 once the rank is reaped. */
    int death_pipe; /* The write end. See arm_death_pipe. */
    bool lost_a_peer, was_aborted;
    uint32_t open_ports; /* Ports that any process of the rank has started and not closed. */
    struct rank_output output, errors;
};

void ranks_init(struct ranks *ranks, struct host_setup *setup, struct sink up)
{
    *ranks = (struct ranks){.setup = setup, .up = up, .input = {.up = up, .fd = -1}};
    timeout_report_init(&ranks->timeout_report, setup->host, up);
}

void ranks_start(struct ranks *ranks)
{
    if (ranks->state != RANKS_WAITING)
        return;
    ranks->state = RANKS_RUNNING;
    ranks->list = allocate(ranks->setup->host->ranks, sizeof *ranks->list);
}

static bool has_ranks_to_start(const struct ranks *ranks)
{
    return ranks->state == RANKS_RUNNING && ranks->started < ranks->setup->host->ranks;
}

/* After `killall -9 pprun` no process is left to clean up, so the kernel must do it. The daemon
 * holds the write end of this pipe and never writes. When that end closes, O_ASYNC sends a signal,
 * which is set to SIGKILL, to the rank's whole process group. */
static void arm_death_pipe(int read_end)
{
    fcntl(read_end, F_SETOWN, -getpid());
    fcntl(read_end, F_SETSIG, SIGKILL);
    fcntl(read_end, F_SETFL, O_ASYNC);
    fcntl(read_end, F_SETFD, 0);
    /* This covers a program that closes every descriptor that it did not open. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static bool start_rank(struct ranks *ranks)
{
    const struct job *job = ranks->setup->job;
    uint32_t local_rank = ranks->started++, number = ranks->setup->host->first_rank + local_rank;
    struct rank *rank = &ranks->list[local_rank];
    /* A prompt may split a line, so it is sent only if no other rank writes or a person watches. */
    bool prompts = number == 0 && (job->size == 1 || job->terminal);
    rank->output = (struct rank_output){
        .fd = -1, .rank = number, .number = STDOUT_FILENO, .up = ranks->up, .prompts = prompts};
    rank->errors = rank->output;
    rank->errors.number = STDERR_FILENO;
    rank->death_pipe = -1;

    int read_end = -1;
    int streams[] = {
        number == 0 ? input_writer_open(&ranks->input) : open("/dev/null", O_RDONLY | O_CLOEXEC),
        rank_output_open(&rank->output, job->terminal),
        rank_output_open(&rank->errors, false),
    };
    pid_t pid = -1;
    if (streams[0] >= 0 && streams[1] >= 0 && streams[2] >= 0 &&
        open_pipe(&read_end, &rank->death_pipe))
        pid = fork();
    if (pid == 0) {
        setpgid(0, 0);
        arm_death_pipe(read_end);
        exec_rank(ranks->setup, local_rank, streams);
    }
    if (pid > 0) {
        /* The parent does this too, so that the group exists before the daemon can signal it. */
        setpgid(pid, pid);
        rank->pid = pid;
        ranks->running++;
        timeout_report_set_process(&ranks->timeout_report, local_rank, pid);
    } else {
        sink_printf(ranks->up, HOST_FAILED, EXIT_FAILURE, "cannot start rank %" PRIu32 " on %s: %s",
                    number, ranks->setup->host->name, ppi_errno_text(errno).text);
    }
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        close_fd(&streams[i]);
    close_fd(&read_end);
    return pid > 0;
}

void ranks_signal(const struct ranks *ranks, int signal)
{
    /* A reaped rank is skipped, because its id may have been reused. */
    for (uint32_t i = 0; i < ranks->started; i++) {
        pid_t pid = ranks->list[i].pid;
        if (pid && (kill(-pid, signal) != 0 || getpgid(pid) != pid))
            kill(pid, signal);
    }
}

void ranks_end(struct ranks *ranks, int signal)
{
    const enum ranks_state next = signal == SIGKILL ? RANKS_KILLED : RANKS_TERMINATING;
    if (ranks->state >= next)
        return;
    ranks->state = next;
    ranks->deadline = ppi_clock_now() + GRACE_PERIOD;
    ranks_signal(ranks, signal);
    ranks_signal(ranks, SIGCONT);
}

static struct rank *find_rank(const struct ranks *ranks, pid_t pid)
{
    for (uint32_t i = 0; pid > 0 && i < ranks->started; i++)
        if (ranks->list[i].pid == pid)
            return &ranks->list[i];
    return NULL;
}

static void drain(struct rank *rank)
{
    rank_output_drain(&rank->output);
    rank_output_drain(&rank->errors);
}

static void report_abort(const struct ranks *ranks, pid_t caller, int code)
{
    const char *host = ranks->setup->host->name;
    struct rank *rank = find_rank(ranks, caller);
    /* The caller may be the child of a rank that is a script. */
    rank = rank ? rank : find_rank(ranks, getpgid(caller));
    if (!rank) {
        sink_printf(ranks->up, ABORTED, code, "a rank on %s called pp_abort with code %d", host,
                    code);
        return;
    }
    drain(rank);
    sink_printf(ranks->up, rank->lost_a_peer ? SECONDARY_ABORT : ABORTED, code,
                "rank %" PRIu32 " on %s called pp_abort with code %d", rank->output.rank, host,
                code);
}

static void update_rank(struct rank *rank, enum notification_kind kind)
{
    if (kind == NOTIFY_LOSS)
        rank->lost_a_peer = true;
    else if (kind == NOTIFY_STARTED)
        rank->open_ports++;
    else if (kind == NOTIFY_CLOSED && rank->open_ports > 0)
        rank->open_ports--;
    else if (kind == NOTIFY_ABORTED)
        rank->was_aborted = true;
}

static void handle_notification(struct ranks *ranks, const struct notification *notification)
{
    struct host_setup *setup = ranks->setup;
    const uint32_t local_rank = notification->rank - setup->host->first_rank;
    switch (notification->kind) {
    case NOTIFY_NONE:
        break;
    case NOTIFY_ABORT:
        report_abort(ranks, notification->sender.pid, notification->code);
        break;
    case NOTIFY_FAILURE_QUERY:
        if (ranks->first_failure)
            notification_reply(&setup->notify, notification, ranks->first_failure);
        break;
    case NOTIFY_PORT_REQUEST:
        root_port_hand_over(setup->root_port, notification->sender.uid);
        notification_reply(&setup->notify, notification, "done");
        break;
    default:
        if (notification->kind >= NOTIFY_OPENED)
            timeout_report_update(&ranks->timeout_report, notification);
        else if (local_rank < ranks->started)
            update_rank(&ranks->list[local_rank], notification->kind);
    }
}

static void read_notifications(void *context)
{
    struct ranks *ranks = context;
    struct notification notification = {0};
    for (int i = 0; i < NOTIFICATIONS_PER_ITERATION &&
                    notification_receive(&ranks->setup->notify, &notification);
         i++)
        handle_notification(ranks, &notification);
}

void ranks_watch(struct ranks *ranks, struct poller *poller, bool has_credit)
{
    if (ranks->state == RANKS_DONE)
        return;
    poller_watch(poller, ranks->setup->notify.fd, POLLIN, read_notifications, ranks);
    timeout_report_watch(&ranks->timeout_report, poller);
    input_writer_watch(&ranks->input, poller);
    for (uint32_t i = 0; has_credit && i < ranks->started; i++) {
        rank_output_watch(&ranks->list[i].output, poller);
        rank_output_watch(&ranks->list[i].errors, poller);
    }
    ranks->blocked_since = has_credit || ranks->state > RANKS_RUNNING ? 0 : ppi_clock_now();
    if (!ranks->blocked_since)
        poller_wake_at(poller, ranks->deadline);
    if (has_ranks_to_start(ranks))
        poller_wake_at(poller, ppi_clock_now());
}

static void report_failure(const struct ranks *ranks, const struct rank *rank, int status)
{
    uint32_t number = rank->output.rank;
    const char *host = ranks->setup->host->name;
    if (WIFEXITED(status)) {
        sink_printf(ranks->up, rank->lost_a_peer ? SECONDARY_FAILURE : RANK_FAILED,
                    WEXITSTATUS(status), "rank %" PRIu32 " on %s exited with status %d", number,
                    host, WEXITSTATUS(status));
        return;
    }
    char *signal = signal_text(WTERMSIG(status));
    sink_printf(ranks->up, rank->lost_a_peer ? SECONDARY_FAILURE : RANK_KILLED,
                EXIT_SIGNAL_BASE + WTERMSIG(status), "rank %" PRIu32 " on %s was killed by %s%s",
                number, host, signal, WCOREDUMP(status) ? ", and dumped core" : "");
    free(signal);
}

static void warn_of_open_port(struct ranks *ranks, const struct rank *rank)
{
    if (++ranks->unclosed <= MAX_WARNINGS)
        sink_printf(ranks->up, DIAGNOSTIC, 0,
                    "warning: rank %" PRIu32 " on %s exited without calling pp_close; what it sent "
                    "last may be lost",
                    rank->output.rank, ranks->setup->host->name);
}

void ranks_reaped(struct ranks *ranks, pid_t pid, int status)
{
    struct rank *rank = ranks->state == RANKS_DONE ? NULL : find_rank(ranks, pid);
    if (!rank)
        return;
    /* The rank's last notifications and output are handled before its exit. */
    read_notifications(ranks);
    drain(rank);
    rank->pid = 0;
    ranks->running--;
    timeout_report_set_process(&ranks->timeout_report, (uint32_t)(rank - ranks->list), 0);
    if (ranks->state != RANKS_RUNNING)
        return;
    if (status != 0)
        report_failure(ranks, rank, status);
    else if (rank->open_ports > 0 && !rank->was_aborted)
        warn_of_open_port(ranks, rank);
}

static bool output_has_ended(const struct ranks *ranks)
{
    for (uint32_t i = 0; i < ranks->started; i++)
        if (ranks->list[i].output.fd >= 0 || ranks->list[i].errors.fd >= 0)
            return false;
    return true;
}

static void finish(struct ranks *ranks)
{
    for (struct rank *rank = ranks->list; rank && rank < ranks->list + ranks->started; rank++) {
        close_fd(&rank->death_pipe);
        drain(rank);
        rank_output_close(&rank->output);
        rank_output_close(&rank->errors);
        if (rank->pid)
            sink_printf(ranks->up, DIAGNOSTIC, 0,
                        "rank %" PRIu32 " on %s, process %d, outlives SIGKILL", rank->output.rank,
                        ranks->setup->host->name, rank->pid);
        rank->pid = 0;
    }
    if (ranks->unclosed > MAX_WARNINGS)
        sink_printf(ranks->up, DIAGNOSTIC, 0,
                    "warning: and %" PRIu32 " more on %s exited without calling pp_close",
                    ranks->unclosed - MAX_WARNINGS, ranks->setup->host->name);
    input_writer_close(&ranks->input);
    ranks->state = RANKS_DONE;
}

void ranks_advance(struct ranks *ranks)
{
    for (int i = 0; i < STARTS_PER_ITERATION && has_ranks_to_start(ranks); i++)
        if (!start_rank(ranks))
            ranks_end(ranks, SIGTERM);
    if (ranks->state == RANKS_WAITING || ranks->state == RANKS_DONE || has_ranks_to_start(ranks))
        return;

    /* A rank's children, such as the tee of `> >(tee log)`, get GRACE_PERIOD to finish writing. The
     * time for which they were blocked for lack of credit does not count. */
    if (ranks->deadline && ranks->blocked_since && ranks->state == RANKS_RUNNING)
        ranks->deadline += ppi_clock_now() - ranks->blocked_since;
    if (ranks->running == 0 && !ranks->deadline)
        ranks->deadline = ppi_clock_now() + GRACE_PERIOD;

    const bool killed = ranks->state == RANKS_KILLED;
    const bool late = deadline_passed(&ranks->deadline);
    if (late && ranks->running > 0 && !killed)
        ranks_end(ranks, SIGKILL);
    else if (late || (ranks->running == 0 && (killed || output_has_ended(ranks))))
        finish(ranks);
}

void ranks_free(struct ranks *ranks)
{
    timeout_report_free(&ranks->timeout_report);
    free(ranks->first_failure);
    free(ranks->list);
}
