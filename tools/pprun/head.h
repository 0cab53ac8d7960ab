/* The process that the user started: the top of the tree, which decides how the job ends. */
#ifndef PPRUN_HEAD_H
#define PPRUN_HEAD_H

#include "options.h"

/* Returns pprun's exit status, once nothing of the job is left. */
int head_run(const struct options *options, struct job *job);

#endif
