/* A host that is the same everywhere, with mock rails that connect to no address. */
#pragma once

#include "core/link/connection.h"

enum { NICS = 2 };

/* Reads a peer's contact again, as its first use does. Returns the pairs of NICs that lead there.
 * `connection` is NULL for a rank. */
int count_pairs(pp_port *lane, int rank, struct ppi_connection *connection);
