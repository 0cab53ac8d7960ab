/* Finds out which launcher started this process, and reads that launcher's variables. */
#pragma once

#include "base/settings/settings.h"
#include "bootstrap/launchers/process_manager.h"

struct ppi_launcher {
    const char *name;
    int rank, size;
    bool may_be_pprun;                         /* The rank came from PP_RANK. */
    const struct ppi_process_manager *manager; /* NULL if the launcher cannot broadcast. */

    /* The rest is for a job of several ranks that has no process manager. */
    bool is_root;
    const char *root_name; /* For error messages. */
    bool spans_hosts;      /* The job may span hosts, even if `root` is a loopback address. */
    const char *root;      /* A host list: the `root` setting, or else `derived_root`. */
    char job[128];         /* Tells this job from other jobs that derive the same ports. */
    const char *advice;    /* NULL, or a sentence to add to the error after a timeout. */
    /* Without the `root` setting, the root listens on this host, at a derived port other than
     * `taken_port`. */
    char root_host[256];
    int taken_port;
    char derived_root[2304];
};

pp_status ppi_launcher_find(const struct ppi_settings *settings, const struct ppi_log *log,
                            struct ppi_launcher *launcher);
/* The process manager of the innermost launcher, whatever the settings say, or NULL. */
const struct ppi_process_manager *ppi_launcher_process_manager(void);
