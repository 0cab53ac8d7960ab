/* Reads hosts from -H and from hostfiles. Failures set pp_last_error. */
#pragma once

#include "tools/pprun/job/hosts.h"

/* `list` has the entries of a hostfile, separated by commas. */
bool hosts_add_list(struct hosts *hosts, const char *list);
bool hosts_add_file(struct hosts *hosts, const char *path);
