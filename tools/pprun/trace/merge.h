/* --merge-trace: makes one trace of the files that a job's ranks have left in a folder. */
#ifndef PPRUN_MERGE_H
#define PPRUN_MERGE_H

#include <stdbool.h>

/* Writes the trace to stdout, and warnings to stderr. A failure sets pp_last_error. */
bool merge_trace(const char *folder);

#endif
