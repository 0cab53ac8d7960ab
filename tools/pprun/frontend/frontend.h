/* The front end is the process that the user started. It is the root of the tree of daemons, and
 * decides when and how the job ends. */
#pragma once

#include "tools/pprun/job/options.h"

/* Returns pprun's exit status, once no process of the job is left. */
int frontend_run(const struct options *options, struct job *job);
