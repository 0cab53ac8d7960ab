/* What a host must have before any rank starts, and how a process there becomes a rank. */
#ifndef PPRUN_HOST_SETUP_H
#define PPRUN_HOST_SETUP_H

#include <sys/resource.h>

#include "base/settings/settings.h"
#include "tools/pprun/daemon/binding.h"

struct host_setup {
    const struct job *job;
    const struct host *host;
    char **programs; /* The path for each of the job's commands that runs here. */
    struct cpu_plan cpus;
    struct rlimit file_limit; /* As it was before we raised it. */
    int notify_socket;
    char *notify_address;
    int root_port;     /* On rank 0's host, held for the life of the job. */
    char *root;        /* PP_ROOT: made on that host, and sent to the others. */
    uint64_t deadline; /* Of --timeout, or 0. */
    char *failure;     /* NULL, or the job's first. */
};

/* For the job's first host. Returns 0, or an exit status with pp_last_error set. Free the site
 * and the settings, which it loads, either way. */
int host_setup_prepare(struct host_setup *setup, const struct job *job,
                       struct ppi_settings *settings);

/* In a new child: takes `streams` as descriptors 0 to 2, and runs the rank's program. */
_Noreturn void exec_rank(const struct host_setup *setup, uint32_t local_rank, const int *streams);

void host_setup_free(struct host_setup *setup);

#endif
