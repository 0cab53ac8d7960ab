/* The collectives' part in the workload. */
#ifndef SIM_COLLECTIVES_H
#define SIM_COLLECTIVES_H

#include <parcelport.h>

/* Runs the collective that `choice` stands for, of the size that it stands for, and checks the
 * result. Every rank gives the same. */
void run_collective(pp_port *lane, uint64_t choice);

#endif
