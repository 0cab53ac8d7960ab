/* The collectives' part in the workload. */
#pragma once

#include <parcelport.h>

/* Runs a collective whose kind and size follow from `choice`, and checks the result. Every rank
 * passes the same `choice`. */
void run_collective(pp_port *lane, uint64_t choice);
