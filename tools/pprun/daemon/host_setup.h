/* What a daemon prepares on its host before any rank starts, and the exec of a rank. */
#pragma once

#include <sys/resource.h>

#include "base/settings/settings.h"
#include "tools/pprun/daemon/binding.h"
#include "tools/pprun/daemon/notification.h"

struct host_setup {
    const struct job *job;
    const struct host *host;
    char **programs; /* By command. The path is NULL for a command that has no rank here. */
    struct cpu_plan cpus;
    struct rlimit file_limit; /* RLIMIT_NOFILE as it was before the daemon raised it. */
    struct notify_socket notify;
    int root_port;     /* The reservation of root_port.h on rank 0's host, and -1 elsewhere. */
    char *root;        /* PP_ROOT. The other hosts get it from rank 0's host, in START. */
    uint64_t deadline; /* When --timeout expires, or 0. */
};

/* Prepares the job's first host, and loads `settings`. Returns 0, or an exit status for pprun with
 * pp_last_error set. The caller frees the setup and the settings even after a failure. */
int host_setup_prepare(struct host_setup *setup, const struct job *job,
                       struct ppi_settings *settings);
void host_setup_free(struct host_setup *setup);

/* Runs a rank's program in a child of the daemon. `streams` become descriptors 0 to 2. */
_Noreturn void exec_rank(const struct host_setup *setup, uint32_t local_rank, const int *streams);
