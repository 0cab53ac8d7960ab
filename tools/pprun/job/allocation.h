/* Reads the hosts of the batch allocation that pprun runs in. */
#pragma once

#include "tools/pprun/job/hosts.h"

/* Fills an empty list, or leaves it empty outside an allocation. Where the scheduler counts CPUs,
 * a host gets one slot for every `cpus_per_rank` of them. A failure sets pp_last_error. */
bool hosts_add_allocation(struct hosts *hosts, uint32_t cpus_per_rank);
