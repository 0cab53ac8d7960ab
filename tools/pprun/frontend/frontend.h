/* The process that the user started: the top of the tree, which decides how the job ends. */
#ifndef PPRUN_FRONTEND_H
#define PPRUN_FRONTEND_H

#include "tools/pprun/job/options.h"

/* Returns pprun's exit status, once nothing of the job is left. */
int frontend_run(const struct options *options, struct job *job);

#endif
