/* Parses pprun's command line. */
#pragma once

#include "tools/pprun/job/job.h"

/* The options that only the front end needs. The others are in the job. */
struct options {
    bool label, keep_going, dry_run, help, version;
    uint64_t timeout; /* In nanoseconds, or 0 without --timeout. */
    const char *trace_to_merge;
};

extern const char options_help[];

/* Fills in `options`. Unless `help`, `version` or `trace_to_merge` is set, also fills in `job` and
 * places its ranks. A failure sets pp_last_error. The caller frees the job even after a failure. */
bool options_parse(char **arguments, struct options *options, struct job *job);
