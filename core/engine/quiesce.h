/* Quiescence: waiting until nothing is under way anywhere in the job. */
#pragma once

#include "core/state/peer.h"

/* pp_quiesce without the argument checks. The caller holds no lock. */
pp_status ppi_quiesce(struct ppi_job *job);

/* Waits until all lanes are idle, and counts their traffic with the ranks that are not lost. */
struct ppi_traffic_count ppi_count_when_idle(const struct ppi_job *job);
