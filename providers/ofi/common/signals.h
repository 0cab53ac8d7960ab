/* Restores the program's signal handlers after libfabric or its dependencies have replaced them. */
#pragma once

#include <signal.h>

enum { PPI_SAVED_SIGNALS = 6 };

struct ppi_signals {
    struct sigaction actions[PPI_SAVED_SIGNALS];
};

/* Put these two around a call that may install handlers. */
struct ppi_signals ppi_signals_save(void);
void ppi_signals_restore(const struct ppi_signals *saved);
