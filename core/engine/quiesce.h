/* Quiescence: waiting until nothing is under way anywhere in the job. */
#pragma once

#include "core/state/peer.h"

/* pp_quiesce without the argument checks. The caller holds no lock. */
pp_status ppi_quiesce(struct ppi_job *job, struct ppi_interrupt interrupt);

/* Waits until all lanes are idle, and counts their traffic with the ranks that are not lost. */
struct ppi_traffic_count ppi_count_when_idle(const struct ppi_job *job);

/* Call this after each wave that did not end the detection, with the lane locked. It pauses once
 * many waves in a row have seen no change, so that parcels which are held up, as in a failover, do
 * not keep every rank busy. `stalled` counts those waves, and starts at 0. */
void ppi_pace_waves(pp_port *lane, unsigned *stalled, bool has_changed);
