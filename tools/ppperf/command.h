/* The command line. */
#pragma once

#include <sched.h>

#include "message.h"
#include "options.h"

enum { MOST_BATCHES = 32 };

enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON };

struct command {
    const char *host; /* The server's host, if this is a client. */
    uint64_t port;
    cpu_set_t cpus;
    const char *batches[MOST_BATCHES];
    size_t batch_count;
    enum format format;
    bool is_given[OPTION_CODES];

    /* The test options on the command line, both parsed and as text. */
    struct options options;
    char *text;
    char *host_text; /* Only -d, -x and -q, with which a server overrides its client. */

    /* The first bad value, or "". Parsing continues, to find the server that must be told. */
    char problem[REASON_SIZE];
};

/* Refuses only words whose role is unclear. The caller frees the command, even after a refusal. */
bool command_parse(int argc, char **argv, struct command *command);
void command_free(struct command *command);

/* Carries out -c. */
bool command_bind(const struct command *command);
