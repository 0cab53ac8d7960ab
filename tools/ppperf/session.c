/* Runs each step of a plan, and reports those that fail. */
#include "session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loopback.h"
#include "validation.h"

struct session {
    const struct job *job;
    struct report report;
    enum exit_status status;
};

static bool suits_job(const struct options *options, const struct job *job)
{
    if (job->kind == JOB_ALONE)
        return true;
    if (strcmp(options->provider, "self") == 0)
        return refuse("-x self needs -l");
    return options->test->takes_any_ranks || job->size == 2 ||
           refuse("%s needs 2 ranks, not %d; start it with `pprun -n 2`, or alone with -l",
                  options->test->name, job->size);
}

/* A launcher ends the job when the first rank exits with a failure, which could be before rank 0
 * has printed everything. So only rank 0 exits with a failure that rank 0 knows of. */
static void fail_step(struct session *session, enum exit_status status, bool is_known_to_all)
{
    if (session->job->rank != 0 && is_known_to_all)
        return;
    report_failure(&session->report, refusal());
    session->status = worse_of(session->status, status);
}

static bool refuse_step(struct session *session)
{
    const struct job *job = session->job;
    const bool is_unanimous = job->kind != JOB_LAUNCHED || all_ranks_refuse(job);
    fail_step(session, EXIT_BAD_USAGE, is_unanimous);
    if (job->channel) {
        const char *place = session->report.step->place;
        keep_reason("%s%s%s", place, *place ? ": " : "", refusal());
        channel_send(job->channel, MESSAGE_PROBLEM, refusal());
    }
    return is_unanimous;
}

static enum outcome run_with_server(struct session *session)
{
    struct channel *channel = session->job->channel;
    char *size_error = channel_send(channel, MESSAGE_TEST, session->report.step->text)
                           ? channel_expect(channel, MESSAGE_ANSWER)
                           : NULL;
    enum outcome outcome = size_error ? TRIAL_FAILED : TRIAL_BROKEN;
    if (size_error && *size_error)
        keep_reason("on the server: %s", size_error);
    else if (size_error)
        outcome = run_trial(session->job, &session->report);
    free(size_error);
    /* A broken channel is the cause of whatever else went wrong. */
    return channel_check(channel) ? outcome : TRIAL_BROKEN;
}

static bool take_step(const struct step *step, void *user)
{
    struct session *session = user;
    const struct job *job = session->job;
    session->report.step = step;
    if (step->problem)
        keep_reason("%s", step->problem);
    if (step->problem || !suits_job(&step->options, job))
        return refuse_step(session);
    if (job->rank == 0)
        print_notes(&step->options);

    const enum outcome outcome = job->kind == JOB_ALONE    ? run_in_loopback(&session->report)
                                 : job->kind == JOB_PAIRED ? run_with_server(session)
                                                           : run_trial(job, &session->report);
    if (outcome != TRIAL_PASSED)
        fail_step(session, EXIT_FAILED, outcome == TRIAL_FAILED);
    return outcome != TRIAL_BROKEN;
}

static void note_unused_options(const struct command *command, const struct job *job)
{
    if (job->rank != 0 || command->options.is_quiet)
        return;
    if (job->kind != JOB_PAIRED && (command->is_given['p'] || command->is_given['6']))
        note("-p and -6 have no effect without a server");
    if (command->is_given['N'] && command->format != FORMAT_TABLE)
        note("-N has no effect on CSV or JSON");
}

enum exit_status follow_plan(struct plan *plan, const struct job *job)
{
    const struct command *command = plan->command;
    struct session session = {.job = job};
    if (job->rank == 0) {
        session.report.plan = plan;
        /* If there is a server, the server prints the description. */
        session.report.describes = job->kind != JOB_PAIRED && command->format == FORMAT_TABLE &&
                                   plan->batch_count == 0 && !plan->sweeps;
    }
    note_unused_options(command, job);
    plan_follow(plan, take_step, &session);
    return session.status;
}
