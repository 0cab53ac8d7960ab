/* The server, which follows one client through its tests and then exits. */
#ifndef PPPERF_SERVER_H
#define PPPERF_SERVER_H

#include "command.h"

enum exit_status serve(const struct command *command);

#endif
