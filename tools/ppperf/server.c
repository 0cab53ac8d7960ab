/* Takes tests from the client, checks them as if they had been typed here, and runs them. */
#include "server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sockets.h"
#include "trial.h"
#include "validation.h"

/* Scripts often give both sides the same command line. */
static void note_unused_options(const struct command *command)
{
    char names[REASON_SIZE] = "";
    for (const struct syntax *row = all_options; row->code; row++) {
        const bool is_used = row->code < OPTION_SWEEP && strchr("p6cdxq", row->code);
        const size_t used = strlen(names);
        if (command->is_given[row->code] && !is_used)
            snprintf(names + used, sizeof names - used, " %s", row->name);
    }
    if (*names && !command->options.is_quiet)
        note("the client chooses the tests and prints the figures, so the server passes over%s",
             names);
}

static bool read_test(const struct command *command, const char *text, struct options *options)
{
    char *overridden = text_of("%s %s", text, command->host_text);
    const bool is_read =
        overridden && options_parse(overridden, options) && validate_options(options);
    free(overridden);
    return is_read;
}

struct server {
    const struct command *command;
    struct channel channel;
    enum exit_status status;
};

/* A broken channel is the cause of whatever else went wrong. */
static void report_refusal(struct server *server, enum exit_status status)
{
    channel_check(&server->channel);
    print_error("", refusal());
    server->status = worse_of(server->status, status);
}

/* This function and the next return whether the client may have more tests. */
static bool serve_test(struct server *server, const char *text)
{
    const struct job job = {JOB_PAIRED, .rank = 1, .size = 2, .channel = &server->channel};
    struct step step = {.place = ""};
    struct report report = {.describes = true, .step = &step};
    if (!read_test(server->command, text, &step.options)) {
        const bool is_told = channel_send(job.channel, MESSAGE_ANSWER, refusal());
        report_refusal(server, EXIT_BAD_USAGE);
        return is_told;
    }
    const enum outcome outcome =
        channel_send(job.channel, MESSAGE_ANSWER, "") ? run_trial(&job, &report) : TRIAL_BROKEN;
    if (outcome != TRIAL_PASSED)
        report_refusal(server, EXIT_FAILED);
    return outcome != TRIAL_BROKEN;
}

static bool serve_message(struct server *server, enum message_kind kind, const char *text)
{
    switch (kind) {
    case MESSAGE_TEST:
        return serve_test(server, text);
    case MESSAGE_PROBLEM:
        keep_reason("on the client: %s", text);
        report_refusal(server, EXIT_BAD_USAGE);
        return true;
    case MESSAGE_BYE:
        return false;
    default:
        keep_reason("the client sent a message out of turn");
        report_refusal(server, EXIT_FAILED);
        return false;
    }
}

enum exit_status serve(const struct command *command)
{
    struct server server = {.command = command};
    note_unused_options(command);
    if (!await_client(command, &server.channel)) {
        print_error("", refusal());
        return EXIT_FAILED;
    }
    for (bool goes_on = true; goes_on;) {
        enum message_kind kind;
        char *text = channel_receive(&server.channel, &kind);
        if (!text)
            report_refusal(&server, EXIT_FAILED);
        goes_on = text && serve_message(&server, kind, text);
        free(text);
    }
    close(server.channel.fd);
    return server.status;
}
