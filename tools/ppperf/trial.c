/* Runs one test. Each test has its own port, because tests differ in their settings.
 *
 * A rank that fails still takes the same steps as the other ranks, and sends them its reason before
 * it closes. pp_close delivers that parcel, so when pp_close returns, every rank knows the test's
 * outcome. */
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffers.h"
#include "team.h"

struct trial {
    const struct job *job;
    const struct options *options;
    pp_port *port;
    pp_action failure;
    struct team team;
    struct meter *meters; /* On rank 0. */
    struct layout layouts[SIDES];
    bool is_out_of_step;
};

static void on_failure(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    struct trial *trial = user;
    char who[32], reason[2 * REASON_SIZE];
    if (trial->job->kind == JOB_PAIRED)
        snprintf(who, sizeof who, "the %s", parcel->source == 0 ? "client" : "server");
    else
        snprintf(who, sizeof who, "rank %d", parcel->source);
    snprintf(reason, sizeof reason, "on %s: %.*s", who, (int)parcel->size,
             (const char *)parcel->data);
    team_stop(&trial->team, reason, true);
}

static void on_peer_lost(pp_port *port, int rank, void *user)
{
    (void)port, (void)rank;
    team_stop(user, pp_last_error(), false);
}

static bool make_team(struct trial *trial)
{
    const struct job *job = trial->job;
    const struct options *options = trial->options;
    struct team *team = &trial->team;
    team->runs = aligned_alloc(alignof(struct run), options->threads * sizeof *team->runs);
    trial->meters = job->rank == 0 ? calloc(options->threads, sizeof *trial->meters) : NULL;
    if (!team->runs || (job->rank == 0 && !trial->meters))
        return false;
    for (enum side side = SEND; side < SIDES; side++)
        lay_out(options, side, &trial->layouts[side]);
    for (; team->count < options->threads; team->count++)
        team->runs[team->count] = (struct run){
            .state = options->sleeps ? RUN_SLEEPS : RUN_POLLS,
            .peer = job->size - 1 - job->rank,
            .size = trial->layouts[SEND].body_size,
            .is_alone = job->size == 1,
            .meter = trial->meters ? &trial->meters[team->count] : NULL,
            .options = options,
            .layouts = trial->layouts,
            .team = team,
            .index = team->count,
        };
    return true;
}

static void give_out_lanes(struct trial *trial)
{
    for (size_t i = 0; i < trial->team.count; i++)
        trial->team.runs[i].port = trial->port ? pp_lane(trial->port, (int)i) : NULL;
}

static pp_status close_port(struct trial *trial)
{
    const pp_status status = pp_close(trial->port);
    trial->port = NULL;
    give_out_lanes(trial);
    if (status != PP_OK)
        team_stop(&trial->team, pp_last_error(), false);
    return status;
}

static bool open_port(struct trial *trial, enum port_kind kind)
{
    return run_check(trial->team.runs, job_open(trial->job, trial->options, kind, &trial->port));
}

/* Closes the port after a failure. */
static bool start_port(struct trial *trial)
{
    struct run *first = trial->team.runs;
    give_out_lanes(trial);
    run_check(first, pp_register(trial->port, "failure", on_failure, trial, &trial->failure));
    pp_on_peer_lost(trial->port, on_peer_lost, &trial->team);
    for (struct run *run = first; run < first + trial->team.count; run++) {
        run_register_notification(run);
        if (trial->options->test->prepare)
            trial->options->test->prepare(run);
    }
    if (run_check(first, job_start(trial->job, trial->port)))
        return true;
    close_port(trial);
    return false;
}

/* If the test's settings fail, a plain port is used instead. It shows that the job is still there,
 * and carries the reason. Every rank makes the same number of starts, whether or not its first port
 * opened. */
static bool join(struct trial *trial)
{
    if (!open_port(trial, PORT_FOR_TEST) && !open_port(trial, PORT_PLAIN))
        return false;
    return start_port(trial) ||
           (has_own_settings(trial->options) && open_port(trial, PORT_PLAIN) && start_port(trial));
}

/* Hashes every option that could make a rank hang or overrun its buffer if the ranks differed in
 * that option. */
static uint64_t fingerprint(const struct trial *trial, uint64_t position)
{
    const struct options *options = trial->options;
    const struct layout *layout = &trial->layouts[SEND];
    const uint64_t prime = UINT64_C(0x100000001b3);
    const uint64_t facts[] = {position,          options->iterations, options->warm_up,
                              options->window,   options->verifies,   options->sweep_to,
                              layout->body_size, layout->chunk_count};
    uint64_t hash = 1;
    for (const char *letter = options->test->name; *letter; letter++)
        hash = (hash ^ (uint8_t)*letter) * prime;
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        hash = (hash ^ facts[i]) * prime;
    for (size_t i = 0; i < layout->chunk_count; i++)
        hash = ((hash ^ layout->chunks[i].offset) * prime ^ layout->chunks[i].size) * prime;
    return hash;
}

/* A barrier that returns whether no rank has failed, and all ranks are about to run the same
 * test. */
static bool all_are_ready(struct trial *trial, uint64_t position)
{
    struct run *first = trial->team.runs;
    const uint64_t mine = fingerprint(trial, position);
    uint64_t most[] = {mine, ~mine, !run_goes_on(first)};
    if (!run_check(first, pp_allreduce(trial->port, most, 3, PP_UINT64, PP_MAX)))
        return false;
    trial->is_out_of_step = most[0] != ~most[1];
    if (trial->is_out_of_step)
        run_fail(first,
                 "the ranks differ in their tests; give all the same options and batch files");
    return !trial->is_out_of_step && !most[2];
}

static void take_part(struct trial *trial, struct report *report)
{
    const struct test *test = trial->options->test;
    struct run *const first = trial->team.runs, *const end = first + trial->team.count;
    /* A server has no plan, and is never out of step. */
    const uint64_t position = trial->job->kind == JOB_LAUNCHED ? report->step->position : 0;
    for (struct run *run = first; run < end && run_goes_on(run); run++)
        buffers_allocate(run);
    if (!all_are_ready(trial, position))
        return;
    for (struct run *run = first; run < end && test->set_up; run++)
        test->set_up(run);
    report_start(report, pp_provider_name(trial->port, first->peer), trial->job->size);
    if (all_are_ready(trial, position))
        team_work(&trial->team, report);
}

static void tell_of_failure(struct trial *trial)
{
    struct team *team = &trial->team;
    pthread_mutex_lock(&team->lock);
    const bool failed_here = *team->reason && !team->is_remote;
    pthread_mutex_unlock(&team->lock);
    for (int rank = 0; failed_here && rank < trial->job->size; rank++) {
        const pp_status status =
            pp_send(trial->port, rank, trial->failure, team->reason, strlen(team->reason));
        if (status != PP_OK && status != PP_ERR_PEER_LOST) {
            print_error("", team->reason);
            pp_abort(trial->port, EXIT_FAILED);
        }
    }
}

/* With no report, the ranks only start and close a port. */
static enum outcome attempt(struct trial *trial, struct report *report)
{
    if (!make_team(trial)) {
        team_stop(&trial->team, "out of memory", false);
        return TRIAL_BROKEN;
    }
    if (!join(trial))
        return TRIAL_BROKEN;
    if (report)
        take_part(trial, report);
    else
        all_are_ready(trial, UINT64_MAX);
    tell_of_failure(trial);
    if (close_port(trial) != PP_OK || trial->is_out_of_step)
        return TRIAL_BROKEN;
    return *trial->team.reason ? TRIAL_FAILED : TRIAL_PASSED;
}

static void free_trial(struct trial *trial)
{
    for (size_t i = 0; i < trial->team.count; i++)
        buffers_free(&trial->team.runs[i]);
    free(trial->team.runs);
    free(trial->meters);
}

enum outcome run_trial(const struct job *job, struct report *report)
{
    struct trial trial = {
        .job = job, .options = &report->step->options, .team.lock = PTHREAD_MUTEX_INITIALIZER};
    const enum outcome outcome = attempt(&trial, report);
    if (outcome != TRIAL_PASSED) {
        keep_reason("%s", trial.team.reason);
    } else if (trial.meters) {
        const struct figures figures = meters_sum_up(trial.meters, trial.team.count);
        report_final(report, &figures);
    }
    free_trial(&trial);
    return outcome;
}

bool all_ranks_refuse(const struct job *job)
{
    struct options options;
    options_init(&options);
    options.test = &barrier;
    options.is_quiet = true;
    struct trial trial = {.job = job, .options = &options, .team.lock = PTHREAD_MUTEX_INITIALIZER};
    const enum outcome outcome = attempt(&trial, NULL);
    free_trial(&trial);
    return outcome == TRIAL_PASSED;
}
