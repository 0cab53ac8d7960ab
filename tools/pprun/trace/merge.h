/* --merge-trace: makes one trace of the files that a job's ranks have left in a folder. */
#pragma once

#include <stdbool.h>

/* Writes the trace to stdout, and warnings to stderr. A failure sets pp_last_error. */
bool merge_trace(const char *folder);
