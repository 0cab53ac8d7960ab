/* How a client and a server find each other. */
#pragma once

#include "channel.h"
#include "command.h"

/* Each function gives a channel that has been greeted. The caller closes its `fd`. */
bool call_server(const struct command *command, struct channel *channel);
/* Prints ucx_perftest's two lines. It drops connections that are not from a ppperf, and goes on
 * waiting. */
bool await_client(const struct command *command, struct channel *channel);
