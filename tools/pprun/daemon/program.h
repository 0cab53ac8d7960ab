/* Finds the executable that a rank will run. */
#pragma once

#include "tools/pprun/job/job.h"

/* Sets `path`, which the caller frees, for the job's first host. Returns 0, or an exit status for
 * pprun with pp_last_error set. */
int program_find(const struct job *job, const char *name, char **path);
