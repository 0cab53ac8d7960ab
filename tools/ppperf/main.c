/* ppperf: measures the latency, bandwidth and rate of each kind of operation. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "help.h"
#include "server.h"
#include "session.h"
#include "sockets.h"

static enum exit_status give_up(enum exit_status status)
{
    print_error("", refusal());
    return status;
}

static bool advise_help(const char *reason)
{
    return refuse("%s; see ppperf --help", reason);
}

static bool get_ready(const struct command *command)
{
    return *command->problem ? advise_help(command->problem) : command_bind(command);
}

static enum exit_status run_plan(const struct command *command, const struct job *job)
{
    struct plan plan;
    const enum exit_status status =
        plan_read(command, &plan) ? follow_plan(&plan, job) : give_up(EXIT_BAD_USAGE);
    plan_free(&plan);
    return status;
}

/* The client connects even with no test to run, so that a script's server is not left waiting. */
static enum exit_status be_client(const struct command *command)
{
    struct plan plan = {0};
    char problem[REASON_SIZE] = "";
    enum exit_status status = EXIT_PASSED;
    if (!get_ready(command) || !plan_read(command, &plan)) {
        snprintf(problem, sizeof problem, "%s", refusal());
        status = give_up(EXIT_BAD_USAGE);
    }
    struct channel channel;
    if (call_server(command, &channel)) {
        if (*problem)
            channel_send(&channel, MESSAGE_PROBLEM, problem);
        else
            status = follow_plan(&plan, &(struct job){JOB_PAIRED, 0, 2, &channel});
        channel_send(&channel, MESSAGE_BYE, "");
        close(channel.fd);
    } else if (!*problem) {
        status = give_up(EXIT_FAILED);
    }
    plan_free(&plan);
    return status;
}

static enum exit_status carry_out(const struct command *command)
{
    if (command->is_given['h'] || command->is_given[OPTION_VERSION]) {
        if (command->is_given['h'])
            print_help();
        else
            printf("ppperf %s\n", pp_version());
        return EXIT_PASSED;
    }
    if (command->host)
        return be_client(command);
    if (!get_ready(command))
        return give_up(EXIT_BAD_USAGE);
    if (command->is_given['l'])
        return run_plan(command, &(struct job){JOB_ALONE, .size = 1});

    struct job job;
    if (!job_find(&command->options, &job))
        return give_up(EXIT_FAILED);
    /* `srun -n 1 ppperf -t am_lat` is a server, but `pprun -n 1` with a test is a job of one. */
    const bool has_tests = command->options.test || command->batch_count > 0;
    return job.size > 1 || (has_tests && getenv("PP_SIZE")) ? run_plan(command, &job)
                                                            : serve(command);
}

int main(int argc, char **argv)
{
    static struct command command;
    const bool is_read = command_parse(argc, argv, &command) || advise_help(refusal());
    enum exit_status status = is_read ? carry_out(&command) : give_up(EXIT_BAD_USAGE);
    command_free(&command);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        print_error("", "cannot write to standard output");
        status = worse_of(status, EXIT_FAILED);
    }
    return (int)status;
}
