/* Recognises the names of the host that pprun runs on. */
#pragma once

#include <stdbool.h>

/* True for localhost, 127.0.0.1 and ::1. */
bool is_loopback_name(const char *name);
/* True for this host's host name, in its short or its fully qualified form. */
bool is_local_host_name(const char *name);
