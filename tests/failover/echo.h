/* Traffic with a connected peer: a client's calls, which a server checks and echoes. */
#pragma once

#include <parcelport.h>

/* Both ends call this before pp_start. */
void echo_register(pp_port *port, size_t large_size);
/* Returns once the client has gone. */
void echo_serve(pp_port *port, const char *where);
void echo_connect(pp_port *port, const char *address);
/* Makes calls of several sizes, and checks their replies. */
void echo_round(pp_port *port);
