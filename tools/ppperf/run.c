/* Functions that the tests share, which are outside the timed loops or too large to inline. */
#include "run.h"

#include <stdarg.h>
#include <stdio.h>

void team_stop(struct team *team, const char *reason, bool is_remote)
{
    pthread_mutex_lock(&team->lock);
    if (!*team->reason) {
        snprintf(team->reason, sizeof team->reason, "%s", reason);
        team->is_remote = is_remote;
        for (struct run *run = team->runs; run < team->runs + team->count; run++) {
            atomic_store(&run->state, RUN_STOPPED);
            if (run->port)
                pp_wake(run->port);
        }
    }
    pthread_mutex_unlock(&team->lock);
}

void run_fail(struct run *run, const char *format, ...)
{
    char reason[REASON_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    team_stop(run->team, reason, false);
}

void run_fail_for_size(struct run *run, const pp_parcel *parcel)
{
    run_fail(run, "a parcel from rank %d has the wrong size", parcel->source);
}

static void on_done(pp_port *port, pp_status status, void *user)
{
    (void)port;
    struct run *run = user;
    run_check(run, status);
    counter_add(&run->completions);
}

pp_done run_next_done(struct run *run)
{
    run_await(run, &run->completions, 1, run->options->outstanding);
    return (pp_done){on_done, run};
}

void run_register(struct run *run, const char *name, pp_handler handler, pp_action *action)
{
    char full_name[64];
    snprintf(full_name, sizeof full_name, "%s %zu", name, run->index);
    run_check(run, pp_register(run->team->runs->port, run->index ? full_name : name, handler, run,
                               action));
}

static void on_notification(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)parcel;
    counter_add(&((struct run *)user)->arrivals);
}

void run_register_notification(struct run *run)
{
    run_register(run, "notification", on_notification, &run->notification);
}

void run_expose(struct run *run, void *data, size_t size, pp_signal_handler on_signal)
{
    pp_port *first_lane = run->team->runs->port;
    pp_remote mine = {0}, both[2];
    run_check(run, pp_expose(first_lane, data, size, PP_READ | PP_WRITE, on_signal, run, &mine));
    if (run_check(run, pp_allgather(first_lane, &mine, both, sizeof mine)))
        run->remote = both[run->peer];
}
