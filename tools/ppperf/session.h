/* Goes through a command's tests: as a client, in loopback, or as a rank of a launcher's job. */
#pragma once

#include "job.h"
#include "plan.h"

enum exit_status follow_plan(struct plan *plan, const struct job *job);
