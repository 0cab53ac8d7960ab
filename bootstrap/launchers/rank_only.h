/* Launchers that give a process its rank, but no way to find the other ranks. Either the launcher
 * has no process manager that this library can use, or only some of its variables are set. */
#pragma once

#include "base/log.h"
#include "bootstrap/launchers/launcher.h"

struct ppi_rank_only_launcher {
    const char *name;
    const char *rank_variable, *size_variable;
    const char *remedy;
    /* The variables often reach processes that are no ranks, such as a rank's own children. Such a
     * process gets a warning instead of an error, and runs as a job of one. */
    bool is_doubtful;
};

/* Returns NULL if no such launcher has left its variables. */
const struct ppi_rank_only_launcher *ppi_rank_only_find(void);
/* The ranks form a job if the user has set PP_ROOT, and the job's size is known. Otherwise this
 * function fails or warns, and says what to set. */
pp_status ppi_rank_only_read(const struct ppi_rank_only_launcher *found,
                             const struct ppi_settings *settings, const struct ppi_log *log,
                             struct ppi_launcher *launcher);
