/* Reads the hosts of a Slurm allocation from its variables. */
#pragma once

#include "tools/pprun/job/hosts.h"

bool is_in_slurm_allocation(void);
/* Gives each node one slot for each of its tasks, as far as the node has `cpus_per_rank` CPUs for
 * each. A failure sets pp_last_error. */
bool hosts_add_slurm(struct hosts *hosts, uint32_t cpus_per_rank);
