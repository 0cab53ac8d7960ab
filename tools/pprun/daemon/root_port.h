/* The TCP port at which rank 0 will listen for the other ranks. The daemon of rank 0's host
 * reserves the port before any rank starts, so that it can give every rank PP_ROOT. */
#pragma once

#include <sys/types.h>

#include "base/settings/settings.h"

/* Sets `reservation` to a socket that holds the port, and returns PP_ROOT, which the caller frees.
 * A failure returns NULL and sets pp_last_error. */
char *root_port_reserve(bool loopback_only, struct ppi_port_range range, int *reservation);

/* Lets a rank 0 that runs as `user` bind the port. */
void root_port_hand_over(int reservation, uid_t user);
