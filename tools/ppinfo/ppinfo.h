/* ppinfo's three modes, and the reporting that they share. */
#pragma once

#include "core/state/job.h"
#include "json.h"
#include "options.h"

/* Each mode gets a job that is open but not started, and returns the exit status. */
int show_host(struct ppi_job *job, const struct options *options);
int show_settings(struct ppi_job *job, const struct options *options);
int check_rails(struct ppi_job *job, const struct options *options);

/* Prints pp_last_error, and returns the exit status. */
int report_failure(pp_status status, bool as_json_too);
/* Opens the outermost JSON object, and writes the members that every mode has. */
struct json begin_report(void);
