/* A rank that makes known traffic to the next rank, by the steps on its command line.
 *
 *   send=COUNTxSIZE   parcels for the action "plain"
 *   mixed             on every lane: each kind of parcel and call, each with a size of its own
 *   name=NAME         registers an action, and sends it a parcel
 *   kill, abort       rank 0 sends a parcel whose handler ends the process
 *   counters, memory  print the counters, or the peak of resident memory in KiB
 *   handler           prints the log through a handler
 *   pending           keeps a SIGPIPE of its own pending, and fails if that is taken */
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

enum { EAGER = 10000, LARGE = 4 << 20, ROUNDS = 5 };
enum { PLAIN, UNORDERED, DECLINED, ECHO, IGNORED, KEPT, FATAL, ACTIONS };

static const char *const names[ACTIONS] = {"plain",   "unordered", "declined", "echo",
                                           "ignored", "kept",      "fatal"};
static pp_action actions[ACTIONS];
static char bytes[LARGE + 1000];
static int next;

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    const pp_parcel *kept;
    if (parcel->action == actions[ECHO])
        check(pp_reply(lane, parcel, bytes, parcel->size + 1));
    else if (parcel->action == actions[KEPT])
        check(pp_keep(lane, parcel, &kept));
    else if (parcel->action == actions[FATAL] && parcel->size > 0)
        pp_abort(lane, 7);
    else if (parcel->action == actions[FATAL])
        raise(SIGKILL);
}

static void on_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    (void)lane, (void)reply, (void)user;
}

static pp_status decline(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                         void *user)
{
    (void)lane, (void)parcel, (void)chunks, (void)context, (void)user;
    return PP_ERR_REFUSED;
}

static void post(pp_port *lane, int action, size_t size)
{
    const pp_chunk chunk = {bytes, size};
    pp_status status;
    while ((status = pp_post(lane, next, actions[action], NULL, 0, &chunk, 1, (pp_done){0})) ==
           PP_AGAIN)
        pp_progress(lane);
    check(status);
}

/* Nothing here blocks, for no other thread drives the other lanes. */
static void send_mixed(pp_port *lane, size_t round)
{
    const size_t sizes[] = {8 + round, EAGER + round, LARGE + round};
    for (size_t i = 0; i < 3; i++) {
        post(lane, PLAIN, sizes[i]);
        post(lane, UNORDERED, sizes[2 - i] + 100);
        post(lane, DECLINED, sizes[i] + 200);
        const pp_chunk chunk = {bytes, sizes[i] + 300};
        check(pp_post_call(lane, next, actions[ECHO], NULL, 0, &chunk, 1, (pp_done){0}, -1,
                           on_reply, NULL, NULL));
        check(pp_quiesce(pp_lane(lane, 0)));
    }
    post(lane, UNORDERED, LARGE + 400 + round);
    for (size_t i = 0; i < 10; i++) {
        check(pp_send(lane, next, actions[PLAIN], bytes, 8));
        check(pp_send(lane, next, actions[i < 5 ? PLAIN : UNORDERED], bytes, i < 3 ? 8 : 50 + i));
    }
    check(pp_quiesce(pp_lane(lane, 0)));
    for (size_t size = 0; size <= EAGER; size += EAGER)
        check(pp_call(lane, next, actions[ECHO], bytes, size + round, -1, on_reply, NULL, NULL));
    check(pp_call(lane, next, actions[IGNORED], bytes, round, -1, on_reply, NULL, NULL));
    check(pp_call(lane, next, actions[KEPT], bytes, round, 1, on_reply, NULL, NULL));
}

static void print_counters(const pp_port *port)
{
    const char *name;
    for (int i = 0; (name = pp_counter_name(port, i)); i++) {
        uint64_t value;
        check(pp_counter(port, name, &value));
        printf("%d %s=%" PRIu64 "\n", pp_rank(port), name, value);
    }
}

static void take_step(pp_port *port, const char *step)
{
    if (strncmp(step, "send=", 5) == 0) {
        char *end;
        for (long count = strtol(step + 5, &end, 10); count > 0; count--)
            check(pp_send(port, next, actions[PLAIN], bytes, strtoul(end + 1, NULL, 10)));
        check(pp_quiesce(port));
    } else if (strcmp(step, "mixed") == 0) {
        for (int i = 0; i < ROUNDS * pp_lane_count(port); i++)
            send_mixed(pp_lane(port, i / ROUNDS), (size_t)i);
    } else if (pp_rank(port) == 0 && (strcmp(step, "kill") == 0 || strcmp(step, "abort") == 0)) {
        /* Longer than a trace holds its events back. */
        usleep(20000);
        check(pp_send(port, next, actions[FATAL], bytes, *step == 'a'));
    } else if (strcmp(step, "counters") == 0) {
        print_counters(port);
    } else if (strcmp(step, "memory") == 0) {
        struct rusage usage;
        getrusage(RUSAGE_SELF, &usage);
        printf("%ld\n", usage.ru_maxrss);
    }
}

static void on_line(pp_log_level level, int rank, const char *line, void *label)
{
    printf("%s %d %d %s\n", (const char *)label, (int)level, rank, line);
}

static bool has_step(char **steps, const char *step)
{
    while (*steps && strcmp(*steps, step) != 0)
        steps++;
    return *steps != NULL;
}

static void register_all(pp_port *port, char **steps, pp_action *named)
{
    /* Each process in another order, so that the ids differ. */
    for (int i = 0; i < ACTIONS; i++) {
        const int action = (i + getpid()) % ACTIONS;
        check(pp_register(port, names[action], on_parcel, NULL, &actions[action]));
    }
    check(pp_set_unordered(port, actions[UNORDERED]));
    check(pp_set_placer(port, actions[DECLINED], decline));
    for (; *steps; steps++)
        if (strncmp(*steps, "name=", 5) == 0)
            check(pp_register(port, *steps + 5, on_parcel, NULL, named++));
}

int main(int argc, char **argv)
{
    (void)argc;
    char **steps = argv + 1;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    if (has_step(steps, "pending")) {
        pthread_sigmask(SIG_BLOCK, &signals, NULL);
        raise(SIGPIPE);
    }

    pp_port *port, *other = NULL;
    pp_action named[64] = {0};
    check(pp_open_with_log(NULL, has_step(steps, "handler") ? on_line : NULL, "first", &port));
    if (has_step(steps, "handler"))
        check(pp_open_with_log(NULL, on_line, "second", &other));
    register_all(port, steps, named);
    check(pp_start(port));
    next = (pp_rank(port) + 1) % pp_size(port);
    for (const pp_action *action = named; *action; action++)
        check(pp_send(port, next, *action, NULL, 0));
    for (char **step = steps; *step; step++)
        take_step(port, *step);
    check(pp_close(other));
    check(pp_close(port));

    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&signals);
    return sigismember(&signals, SIGPIPE) != has_step(steps, "pending") ||
           sigismember(&blocked, SIGPIPE) != has_step(steps, "pending");
}
