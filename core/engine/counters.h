/* The counters that a program can ask for by name. */
#pragma once

#include "core/state/job.h"

/* Names the counters of the table's rails. Rails on one device share their counters. The first call
 * precedes the start, and only one thread calls this at a time. */
pp_status ppi_counters_name_rails(struct ppi_job *job, const struct ppi_address_table *table);

/* Logs all counters, for the setting `stats`. */
void ppi_counters_log(const struct ppi_job *job);
