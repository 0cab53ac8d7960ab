/* The description of a job: what to run, where and how. The front end sends it to every daemon. */
#pragma once

#include "tools/pprun/job/hosts.h"
#include "tools/pprun/util/buffer.h"

enum binding { BIND_CORE, BIND_NUMA, BIND_NONE };

enum { MAX_CPUS_PER_RANK = 1 << 16 };

/* One `-n N PROGRAM ARG...`. Ranks are numbered through the commands in order. */
struct command {
    uint32_t ranks;
    struct strings arguments;
};

struct job {
    uint32_t size;
    struct command *commands;
    size_t command_count;
    struct strings variables; /* Each is NAME=VALUE. A later one overrides an earlier one. */
    char *directory, *secret;
    char *library_path; /* The front end's LD_LIBRARY_PATH, which may be empty. */
    char *remote_shell; /* The command of --rsh. */
    /* Where other hosts should have pprun: at the path by which the user ran it, or else at that
     * path with the front end's symbolic links resolved. */
    char *typed_path, *resolved_path;
    enum binding binding;
    uint32_t cpus_per_rank; /* 0 without --cpus-per-rank. */
    bool one_host;
    bool terminal; /* The front end's stdout is a terminal. */
    /* The front end has every host. A daemon has its own host, and then the rest of its subtree. */
    struct hosts hosts;
};

struct command *job_add_command(struct job *job);
/* Returns the index in `commands` of the command that `rank` runs. */
size_t job_command_of(const struct job *job, uint32_t rank);
/* The value that the ranks will see: the job's, or else this process's, or else NULL. */
const char *job_variable(const struct job *job, const char *name);

/* Whether `variable`, given as NAME or NAME=VALUE, is one that pprun sets for each rank or job. */
bool is_launcher_variable(const char *variable);

/* Reads the library's settings as a rank on this host will. If they are wrong, it gives the
 * defaults and leaves the error to the ranks, which may use a newer library or none. */
struct ppi_settings;
void job_load_settings(const struct job *job, struct ppi_settings *settings);

/* Encodes the job for the daemon on hosts[0], whose subtree has all `count` hosts. */
void job_encode(const struct job *job, const struct host *hosts, size_t count, struct buffer *out);
/* Validates every field. The caller frees the job even after a failure. */
bool job_decode(struct job *job, const char *data, size_t size);
void job_free(struct job *job);
