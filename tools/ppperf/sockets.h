/* How a client and a server find each other. */
#ifndef PPPERF_SOCKETS_H
#define PPPERF_SOCKETS_H

#include "channel.h"
#include "command.h"

/* Each gives a channel that has been greeted, and whose `fd` the caller closes. */
bool call_server(const struct command *command, struct channel *channel);
/* Prints ucx_perftest's two lines. It turns strangers away, and waits on. */
bool await_client(const struct command *command, struct channel *channel);

#endif
