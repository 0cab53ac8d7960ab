/* ppinfo's modes, and how each begins and fails its report. */
#ifndef PPINFO_H
#define PPINFO_H

#include "core/state/job.h"
#include "json.h"
#include "options.h"

/* The modes, which return the exit status. The job is open, and not started. */
int show_host(struct ppi_job *job, const struct options *options);
int show_settings(struct ppi_job *job, const struct options *options);
int check_rails(struct ppi_job *job, const struct options *options);

/* Prints pp_last_error, and returns the exit status. */
int report_failure(pp_status status, bool as_json_too);
/* Opens the outermost object, with what every mode has. */
struct json begin_report(void);

#endif
