/* What to run, where and how: all that a daemon is told. */
#ifndef PPRUN_JOB_H
#define PPRUN_JOB_H

#include "tools/pprun/job/hosts.h"
#include "tools/pprun/util/buffer.h"

enum binding { BIND_CORE, BIND_NUMA, BIND_NONE };

/* One `-n N PROGRAM ARG...`. Ranks are numbered through the commands in order. */
struct command {
    uint32_t ranks;
    struct strings arguments;
};

struct job {
    uint32_t size;
    struct command *commands;
    size_t command_count;
    struct strings variables; /* NAME=VALUE. A later one beats an earlier one. */
    char *directory, *secret, *remote_shell;
    enum binding binding;
    bool one_host;
    bool terminal; /* pprun's stdout is one. */
    /* In the head, all of them. In a daemon, its own and then those below it. */
    struct hosts hosts;
};

struct command *job_add_command(struct job *job);
/* An index into `commands`. */
size_t job_command_of(const struct job *job, uint32_t rank);
/* The value that ranks will see: the job's, else this process's, else NULL. */
const char *job_variable(const struct job *job, const char *name);

/* Whether `variable`, NAME or NAME=VALUE, is one that a launcher sets for each rank or job. */
bool is_launcher_variable(const char *variable);

/* Reads the settings as a rank on this host will. Where they are wrong, it gives the defaults:
 * that is for the ranks to report, which may use a newer library, or none. */
struct ppi_settings;
void job_load_settings(const struct job *job, struct ppi_settings *settings);

/* For the daemon on hosts[0], with the other `count - 1` hosts below it. */
void job_encode(const struct job *job, const struct host *hosts, size_t count, struct buffer *out);
/* Checks everything. Free the job even after a failure. */
bool job_decode(struct job *job, const char *data, size_t size);
void job_free(struct job *job);

#endif
