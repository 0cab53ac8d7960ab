/* The server, which follows one client through its tests and then exits. */
#pragma once

#include "command.h"

enum exit_status serve(const struct command *command);
