/* The registration barrier, in which the ranks learn each other's actions.
 *
 * It uses ordinary parcels. A roster can be larger than a frame, and so may need a rendezvous,
 * which needs every rank's addresses. That is why the address exchange comes first, as a step of
 * its own. */
#pragma once

#include "core/state/job.h"

pp_status ppi_registration_barrier(struct ppi_job *job);
