/* The command line. */
#ifndef PPPERF_COMMAND_H
#define PPPERF_COMMAND_H

#include <sched.h>

#include "message.h"
#include "options.h"

enum { MOST_BATCHES = 32 };

enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON };

struct command {
    const char *host; /* Of the server, if this is a client. */
    uint64_t port;
    cpu_set_t cpus;
    const char *batches[MOST_BATCHES];
    size_t batch_count;
    enum format format;
    bool is_given[OPTION_CODES];

    /* The options of a test that are on it: read, and as text. */
    struct options options;
    char *text;
    char *host_text; /* Only -d, -x and -q, on which a server has the last word. */

    /* The first bad value, or "". Reading goes on past one, to find the host to tell. */
    char problem[REASON_SIZE];
};

/* Refuses only words whose role is unclear. Either way, the command must be freed. */
bool command_parse(int argc, char **argv, struct command *command);
void command_free(struct command *command);

/* Carries out -c. */
bool command_bind(const struct command *command);

#endif
