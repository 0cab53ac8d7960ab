/* Reads the hosts of a Flux allocation. */
#pragma once

#include "tools/pprun/job/hosts.h"

/* Gives each host one slot for each of its cores. `uri` is FLUX_URI. Adds no host if the instance
 * there is not an allocation. A failure sets pp_last_error. */
bool hosts_add_flux(struct hosts *hosts, const char *uri);
