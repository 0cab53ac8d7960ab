/* The counters that a program can ask for by name. */
#pragma once

#include "core/state/job.h"

/* Names each rail's counters, once the job has its rails and address tables. */
pp_status ppi_counters_name_rails(struct ppi_job *job);

/* Logs all counters, for the setting `stats`. */
void ppi_counters_log(const struct ppi_job *job);
