/* What the parts of ppinfo share. */
#ifndef PPINFO_H
#define PPINFO_H

#include "core/job.h"
#include "json.h"

enum mode { SHOW_HOST, SHOW_SETTINGS, CHECK_RAILS };

struct options {
    enum mode mode;
    bool json, wants_help, wants_version;
    uint64_t timeout; /* Of the check. */
};

/* The modes, which return the exit status. The job is open, and not started. */
int show_host(struct ppi_job *job, const struct options *options);
int show_settings(struct ppi_job *job, const struct options *options);
int check_rails(struct ppi_job *job, const struct options *options);

/* Prints pp_last_error, and returns the exit status. */
int report_failure(pp_status status, bool as_json_too);
/* Opens the outermost object, with what every mode has. */
struct json begin_report(void);

/* These end the program when memory runs out. `allocate` zeroes. */
void *allocate(size_t count, size_t size);
void *resize(void *block, size_t count, size_t size);
_Noreturn void run_out_of_memory(void);

#endif
