/* Reads the hosts of a Slurm allocation from its variables. */
#ifndef PPRUN_SLURM_H
#define PPRUN_SLURM_H

#include "tools/pprun/job/hosts.h"

bool is_in_slurm_allocation(void);
/* Gives each node one slot for each of its tasks, as far as the node has `cpus_per_rank` CPUs for
 * each. A failure sets pp_last_error. */
bool hosts_add_slurm(struct hosts *hosts, uint32_t cpus_per_rank);

#endif
