/* The command line. */
#ifndef PPRUN_OPTIONS_H
#define PPRUN_OPTIONS_H

#include "tools/pprun/job/job.h"

/* What the head alone needs; the rest is in the job. */
struct options {
    bool label, keep_going, dry_run, help, version;
    uint64_t timeout; /* 0 for none. */
    const char *trace_to_merge;
};

extern const char options_help[];

/* Fills in both, with the ranks placed, unless `help`, `version` or `trace_to_merge` is set. A
 * failure sets pp_last_error. Free the job either way. */
bool options_parse(char **arguments, struct options *options, struct job *job);

#endif
