/* The simulated TCP network. network.c also defines the functions of bootstrap/tree/lifeline.h,
 * which the linker then prefers to the library's. */
#pragma once

#include "tests/sim_membership/world.h"

void network_begin(void);
void network_end(void);

/* Puts up a lifeline of the original tree, at the given edge of each of the two ranks. */
void network_connect(struct rank *one, size_t one_edge, struct rank *other, size_t other_edge);
/* Gives the rank's detector the messages and requests that have arrived. */
void network_deliver(struct rank *rank);
/* The kernels' periodic work: keepalive, and retransmission after an outage. */
void network_tick(void);

/* The rank's process has ended. */
void network_close_all(struct rank *rank);
/* Resets each of the rank's connections, as a firewall does when it loses its state. */
void network_reset_all(struct rank *rank);
