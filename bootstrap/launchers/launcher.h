/* Which launcher started this process, and what its variables say. */
#ifndef PPI_BOOTSTRAP_LAUNCHER_H
#define PPI_BOOTSTRAP_LAUNCHER_H

#include "base/settings/settings.h"

/* When several have left variables and nothing shows which is innermost, the earliest wins. */
enum ppi_launcher_kind {
    PPI_BY_SETTINGS, /* pprun, or by hand. */
    PPI_BY_PMIX,
    PPI_BY_PMI,
    PPI_BY_TORCHRUN,
    PPI_BY_SLURM,
    PPI_BY_NOBODY,
};

struct ppi_launcher {
    enum ppi_launcher_kind kind;
    const char *name;
    int rank, size; /* PMIx and PMI leave these to be asked for. */

    /* The rest is for a job of several whose launcher carries no messages. */
    bool is_root;
    const char *root_name; /* For errors. */
    bool spans_hosts;      /* Known to, even if this rank finds the root on loopback. */
    const char *root;      /* Its host list: the `root` setting, or else `derived_root`. */
    char job[128];         /* Tells this job from others whose derived ports are the same. */
    char derived_root[2304];
};

/* The innermost launcher, leaving out the settings. */
enum ppi_launcher_kind ppi_launcher_in_environment(void);

pp_status ppi_launcher_find(const struct ppi_settings *settings, const struct ppi_log *log,
                            struct ppi_launcher *launcher);

/* The socket that PMI_FD names, or -1. */
int ppi_launcher_pmi_socket(void);

/* Reads a variable that must be a number from `least` to `most`. */
pp_status ppi_launcher_number(const char *name, int least, int most, int *number);

#endif
