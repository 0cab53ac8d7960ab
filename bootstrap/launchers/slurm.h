/* Reads the variables that srun gives each task of a step. */
#pragma once

#include "bootstrap/launchers/launcher.h"

/* Whether this process belongs to a task of a step, and not to a batch script. */
bool ppi_slurm_is_present(void);
/* Whether this process is a command that was typed into a shell from `srun --pty`. That shell is
 * task 0 of its step. The other tasks have no terminal, and never run the command. */
bool ppi_slurm_is_interactive(void);
pp_status ppi_slurm_read(const struct ppi_settings *settings, struct ppi_launcher *launcher);
